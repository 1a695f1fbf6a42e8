# Every pinned dependency has wheels for amd64 and arm64 (Grace), so no stage needs a compiler:
#   docker buildx build --platform linux/amd64,linux/arm64 .
# Another base needs a shell, and Python 3.11 or later as `python`, with venv.
ARG BASE_IMAGE=docker.io/library/python:3.12-slim

FROM $BASE_IMAGE AS build
WORKDIR /src
RUN python -m venv /opt/nvlink-webhook
COPY requirements.txt ./
RUN /opt/nvlink-webhook/bin/pip install --no-cache-dir --no-compile --only-binary :all: -r requirements.txt
COPY pyproject.toml README.md ./
COPY app app
RUN /opt/nvlink-webhook/bin/pip install --no-cache-dir --no-compile --no-deps .
RUN /opt/nvlink-webhook/bin/pip uninstall --yes pip
# The root is read-only at run time, so bytecode must be there already, and valid whatever the mtimes.
RUN python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/nvlink-webhook/lib

FROM $BASE_IMAGE
# The base image ships the standard library without bytecode.
RUN python -m compileall -q -j 0 --invalidation-mode unchecked-hash -x 'lib2to3|/tests?/' \
    "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/nvlink-webhook /opt/nvlink-webhook
ENV PATH=/opt/nvlink-webhook/bin:$PATH PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["nvlink-webhook"]
CMD ["--help"]
