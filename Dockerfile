FROM python:3.13-slim AS build
COPY pyproject.toml README.md /project/
COPY src /project/src
RUN python -m venv /opt/sayso && /opt/sayso/bin/pip install --no-cache-dir "/project[postgres,oidc,slack,apprise]"

FROM python:3.13-slim
COPY --from=build /opt/sayso /opt/sayso
RUN useradd --uid 10001 --create-home --home-dir /data sayso
USER 10001
WORKDIR /data
ENV PATH=/opt/sayso/bin:$PATH PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8420
HEALTHCHECK --interval=10s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8420/healthz', timeout=5)"]
CMD ["sayso", "serve", "--host", "0.0.0.0"]
