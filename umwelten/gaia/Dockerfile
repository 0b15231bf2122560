# The habitat image. `umwelten gaia build` supplies the other files of its context.
# BASE is any image of the Debian family, or any other that has Python 3.11 or newer, git and bash.
ARG BASE=python:3.13-slim
FROM ${BASE}

RUN if ! { command -v git && python3 -c 'import ensurepip'; } >/dev/null 2>&1; then \
      apt-get update \
      && apt-get install -y --no-install-recommends ca-certificates git \
      && { python3 -c 'import ensurepip' 2>/dev/null || apt-get install -y --no-install-recommends python3-venv; } \
      && rm -rf /var/lib/apt/lists/*; \
    fi

# The versions that Gaia itself has, leaving out those that the base's Python is too old for.
COPY requirements.txt constraints.txt /opt/build/
RUN python3 -m venv /opt/umwelten && cd /opt/build \
 && /opt/umwelten/bin/pip install --no-cache-dir -r requirements.txt -c constraints.txt

COPY conda_install.py programs.txt /opt/build/
RUN mkdir -p /opt/programs \
 && while read -r name spec; do \
      /opt/umwelten/bin/python /opt/build/conda_install.py "$spec" "/opt/programs/$name"; \
      ln -s "/opt/programs/$name/bin/$name" /usr/local/bin/ || test -e "/usr/local/bin/$name"; \
      "$name" --version </dev/null || exit 1; \
    done < /opt/build/programs.txt \
 && echo 'habitat:x:10001:10001::/data/.umwelten/user:/bin/bash' >> /etc/passwd \
 && echo 'habitat:x:10001:' >> /etc/group \
 && install -d -o 10001 -g 10001 /data

# Last, so that a new release of Umwelten alone is built in seconds and without a network.
COPY *.whl /opt/build/
RUN /opt/umwelten/bin/pip install --no-cache-dir --no-index --no-deps /opt/build/*.whl \
 && ln -s /opt/umwelten/bin/umwelten /usr/local/bin/

ENV PATH=$PATH:/opt/programs/node/bin \
    LANG=C.UTF-8 \
    HOME=/data/.umwelten/user \
    HABITAT_WORK_DIR=/data \
    UMWELTEN_HOME=/data/.umwelten/home
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
CMD ["umwelten", "habitat", "serve", "--provision", "--host", "0.0.0.0", "--port", "8080"]
