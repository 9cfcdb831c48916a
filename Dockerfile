# The service, with the profiles of `spotmark bundle bundle` and no key. See docs/deployment.md.
FROM python:3.11-slim-bookworm

# pandoc reads LaTeX, and Tesseract reads scans. Add a package for each language, such as
# tesseract-ocr-deu.
ARG PROGRAMS="pandoc tesseract-ocr"
RUN apt-get update \
    && apt-get install --yes --no-install-recommends $PROGRAMS \
    && rm -rf /var/lib/apt/lists/*

# The kernels are compiled for this kind of processor, and not for the builder's own, so the image
# runs on any x86-64 with AVX2. For another processor, such as an ARM, build with CPU=generic.
ARG CPU=x86-64-v3
ENV PATH=/srv/venv/bin:$PATH \
    NUMBA_CACHE_DIR=/srv/kernels \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES="" \
    HF_HUB_OFFLINE=1

ARG UV_NO_CACHE=1
COPY pyproject.toml README.md LICENSE /srv/source/
COPY src /srv/source/src
RUN python -m venv /srv/venv \
    && pip install --no-cache-dir uv \
    && uv pip install --python /srv/venv --compile-bytecode "/srv/source[service,corpus]" \
    && spotmark compile

# .dockerignore keeps out any key that the bundle has. Keys are mounted at spotmark-keys, and the
# service's tokens and receipt keys at spotmark-service.
COPY bundle /srv/spotmark
WORKDIR /srv/spotmark
RUN mkdir spotmark-keys spotmark-service && chmod -R a+rX .

# The user has no entry in /etc/passwd, and pandoc stops if it cannot name a home.
ENV HOME=/
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["spotmark"]
CMD ["serve", "--host", "0.0.0.0", "--secrets", "spotmark-service"]
