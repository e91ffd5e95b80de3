# Any glibc image with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml requirements-dev.txt README.md ./
COPY prmonitor prmonitor
COPY docs/runbook.md docs/
# For example, --build-arg EXTRAS=avro
ARG EXTRAS=""
RUN python3 -m venv /opt/prmonitor \
    && /opt/prmonitor/bin/pip install --no-cache-dir --constraint requirements-dev.txt \
        ".${EXTRAS:+[$EXTRAS]}"

FROM ${BASE}
COPY --from=build /opt/prmonitor /opt/prmonitor
# The link makes the volume the default state directory, whatever command is given.
RUN install -d -m 700 -o 10867 -g 10867 /var/lib/prmonitor \
    && ln -s /var/lib/prmonitor /prmonitor-data
WORKDIR /
ENV PATH=/opt/prmonitor/bin:/usr/local/bin:/usr/bin:/bin
# A number, so that Kubernetes can tell that it is not root.
USER 10867:10867
VOLUME /var/lib/prmonitor
EXPOSE 10867
# http.client, unlike urllib, ignores the proxy settings that Docker passes to containers.
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s CMD ["python3", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 10867); c.request('GET', '/-/healthy'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["prmonitor"]
CMD ["run", "--listen", "0.0.0.0:10867"]
