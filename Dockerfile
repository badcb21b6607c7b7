FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/numaledger \
    && /opt/numaledger/bin/pip install --no-cache-dir --constraint /source/constraints.txt \
    '/source[fleet]'

FROM python:3.13-slim
COPY --from=build /opt/numaledger /opt/numaledger
# A new named volume takes this folder's owner and mode.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/numaledger numaledger \
    && install -d -o numaledger -g numaledger -m 700 /var/lib/numaledger
USER 10001:10001
WORKDIR /var/lib/numaledger
VOLUME /var/lib/numaledger
ENV PATH=/opt/numaledger/bin:$PATH \
    NUMALEDGER_DB=/var/lib/numaledger/node.db \
    NUMALEDGER_LISTEN=0.0.0.0:8640
EXPOSE 8640

# The probe sends no token, so it takes any certificate, or plain HTTP where that was asked for.
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD for scheme in https http; do \
    python -c "import httpx; httpx.get('$scheme://127.0.0.1:8640/readyz', verify=False, trust_env=False).raise_for_status()" \
    && exit 0; done; exit 1

ENTRYPOINT ["numaledger"]
CMD ["serve"]
