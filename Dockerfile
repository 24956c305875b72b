# docker build -t fuseway .    docs/guides/operations.md says how to run it, and how far it has been tried.
FROM python:3.12-slim AS build
# Such as: --build-arg EXTRAS=tracing,postgresql
ARG EXTRAS=""
COPY . /src
RUN python -m venv /opt/fuseway && /opt/fuseway/bin/pip install --no-cache-dir "/src${EXTRAS:+[$EXTRAS]}"

FROM python:3.12-slim
# As process 1, tini passes signals on to the daemon, and reaps what `program` steps leave behind.
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home fuseway && install -d -o fuseway -g fuseway /data /flows
COPY --from=build /opt/fuseway /opt/fuseway
ENV PATH=/opt/fuseway/bin:$PATH FUSEWAY_DATA=/data
USER 10001
WORKDIR /flows
VOLUME /data
EXPOSE 8470
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470, timeout=5); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "--", "fuseway"]
CMD ["serve", "/flows", "--listen", "0.0.0.0:8470"]
