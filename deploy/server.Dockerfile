# From the project's root: docker build -f deploy/server.Dockerfile -t vendsight-server .
FROM python:3.14-slim
COPY . /source
RUN pip install --no-cache-dir '/source[server,postgres]' && rm -r /source \
    && useradd --uid 1000 vendsight && install -d -o vendsight /data /trainer
USER vendsight
ENV VENDSIGHT_HOME=/data VENDSIGHT_LOG_JSON=1
VOLUME /data
EXPOSE 7443
ENTRYPOINT ["vendsight"]
CMD ["server", "--listen", "0.0.0.0:7443"]
