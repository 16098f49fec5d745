FROM python:3.11-slim AS build
WORKDIR /opt/cutline
# Dependencies come first, so that a change of code does not fetch them again.
COPY scripts/install scripts/
COPY pyproject.toml uv.lock ./
RUN scripts/install --no-dev --extra otel --no-install-project
COPY README.md LICENSE cutline_launcher.py ./
COPY migrations migrations/
COPY app app/
RUN scripts/install --no-dev --extra otel --no-editable

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home cutline && install --directory --owner cutline /data
COPY --from=build /opt/cutline/.venv /opt/cutline/.venv
# On every interface, Cutline starts only with CUTLINE_ADMIN_KEY or --no-auth.
ENV PATH=/opt/cutline/.venv/bin:$PATH \
    CUTLINE_HOST=0.0.0.0 \
    CUTLINE_PORT=8700 \
    CUTLINE_DATABASE_URL=sqlite:////data/cutline.db
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8700
# http.client, unlike urllib, ignores an HTTP_PROXY that was set for the upstream.
HEALTHCHECK --interval=10s --timeout=8s --start-period=20s \
    CMD python -c "import http.client, os; \
c = http.client.HTTPConnection('127.0.0.1', int(os.environ['CUTLINE_PORT'])); \
c.request('GET', '/readyz'); \
raise SystemExit(c.getresponse().status != 200)"
ENTRYPOINT ["cutline", "serve"]
