# A standing Flink under the Flink Kubernetes Operator, and a nightly load of the files that are new.
# Put in your image (see Dockerfile), bucket and database, and create the Secret `beamload` with the keys
# DB_PASSWORD, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: beamload
spec:
  image: flink:1.20
  flinkVersion: v1_20
  serviceAccount: flink
  flinkConfiguration:
    taskmanager.numberOfTaskSlots: "2"
    restart-strategy.type: fixed-delay
    restart-strategy.fixed-delay.attempts: "3"
    restart-strategy.fixed-delay.delay: 10 s
  jobManager:
    resource: {cpu: 1, memory: 2048m}
  taskManager:
    resource: {cpu: 1, memory: 2048m}
    podTemplate:
      spec:
        containers:
          - name: python-workers
            image: registry.example.com/beamload:0.1.0
            args: [--worker_pool]
            ports:
              - containerPort: 50000
            envFrom:
              - secretRef: {name: beamload}
            resources:
              requests: {cpu: 2, memory: 1Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: load-orders
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: launcher
              image: registry.example.com/beamload:0.1.0
              envFrom:
                - secretRef: {name: beamload}
              command: [python, -m, pipelines.run]
              args:
                - csv_to_pg
                - --input=s3://shop/orders/*.csv
                - --output=postgresql://loader@db/shop
                - --password=env:DB_PASSWORD
                - --table=orders
                - --only_new_files
                - --temp_location=s3://shop/beamload
                - --runner=FlinkRunner
                - --flink_master=beamload-rest:8081
                - --flink_submit_uber_jar
                - --environment_type=EXTERNAL
                - --environment_config=localhost:50000
                - --parallelism=4
                - --sdk_worker_parallelism=2
