# jstack-walk beside a JVM whose own image has no Python. docs/live.md has the recipes.
FROM python:3.13-slim
COPY pyproject.toml README.md /src/
COPY dbgplugin /src/dbgplugin
RUN pip install --no-cache-dir /src && rm -r /src
CMD ["jstack-walk", "--help"]
