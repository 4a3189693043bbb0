# The Python workers beside Flink's task managers, and the command that submits to them. Build it from the project's root:
#   docker build --file templates/flink/Dockerfile --tag IMAGE .
ARG BEAM_VERSION=2.79.0
FROM apache/beam_python3.11_sdk:${BEAM_VERSION}
ARG BEAM_VERSION
# The launcher and the workers must have the same versions of Beam and Beamload.
ARG EXTRAS=all,s3
COPY . /opt/beamload
RUN pip install --no-cache-dir "apache-beam==${BEAM_VERSION}" "/opt/beamload[${EXTRAS}]"
ENTRYPOINT ["/opt/apache/beam/boot"]
CMD ["--worker_pool"]
