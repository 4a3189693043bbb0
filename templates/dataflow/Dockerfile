# One image for a Flex Template's launcher and its workers. Build it from the project's root:
#   docker build --file templates/dataflow/Dockerfile --build-arg TEMPLATE=csv_to_pg --tag IMAGE .
ARG BEAM_VERSION=2.79.0
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base AS launcher

FROM apache/beam_python3.11_sdk:${BEAM_VERSION}
ARG BEAM_VERSION
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
COPY . /opt/beamload
RUN pip install --no-cache-dir "apache-beam==${BEAM_VERSION}" "/opt/beamload[all,gcp]"

# A shipped template's name, or the path of your own below /opt/beamload.
ARG TEMPLATE=csv_to_pg
ENV BEAMLOAD_TEMPLATE=${TEMPLATE}
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/opt/beamload/templates/dataflow/main.py
ENTRYPOINT ["/opt/apache/beam/boot"]
