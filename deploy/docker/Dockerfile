# From the repository's root: docker build -f deploy/docker/Dockerfile -t r2monitor .
FROM python:3.11-slim AS build
ARG EXTRAS=kafka,avro,redis,sql
COPY pyproject.toml README.md /src/
COPY r2monitor /src/r2monitor
RUN python -m venv /opt/r2monitor && /opt/r2monitor/bin/pip install --no-cache-dir "/src[${EXTRAS}]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home r2monitor \
    && install -d -o r2monitor -g r2monitor /var/lib/r2monitor
COPY --from=build /opt/r2monitor /opt/r2monitor
COPY deploy/docker/config.yaml /etc/r2monitor/config.yaml
ENV PATH=/opt/r2monitor/bin:$PATH
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /var/lib/r2monitor
VOLUME /var/lib/r2monitor
EXPOSE 19722
# Opens the port only, which works with TLS too.
HEALTHCHECK CMD ["python", "-c", "import socket; socket.create_connection(('127.0.0.1', 19722), 5)"]
ENTRYPOINT ["r2monitor"]
CMD ["run", "/etc/r2monitor/config.yaml"]
