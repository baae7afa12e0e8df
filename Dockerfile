FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/stepwell && /opt/stepwell/bin/pip install --no-cache-dir "/source[postgres,charts]"

FROM python:3.12-slim
RUN useradd --create-home --uid 1000 stepwell \
    && install -d -o stepwell -g stepwell /data /workspace
COPY --from=build /opt/stepwell /opt/stepwell
ENV PATH=/opt/stepwell/bin:$PATH \
    STEPWELL_HOME=/data \
    STEPWELL_WORKSPACE=/workspace \
    STEPWELL_LOG_FORMAT=json
USER stepwell
WORKDIR /home/stepwell
EXPOSE 2024
HEALTHCHECK --interval=10s --start-period=20s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:2024/ready', timeout=5)"]
ENTRYPOINT ["stepwell"]
# The server refuses this address until STEPWELL_API_KEYS is set.
CMD ["serve", "--host", "0.0.0.0", "--port", "2024"]
