# The `prep` command for batch jobs: no torch, not root, and pillow-simd with AVX2 on x86-64.
#
#     docker build --file docker/Dockerfile --tag shardprep .
#
# BASE must be of the Debian family and have libavif 1.0 or later, which Debian 12 has not.
ARG BASE=debian:trixie-slim


FROM ${BASE} AS python
ARG DEBIAN_FRONTEND=noninteractive
# The libraries are those that pillow-simd links to; libtiff brings the JPEG library.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
        $([ "$(uname -m)" != x86_64 ] || echo libavif16 liblcms2-2 libtiff6 libwebpdemux2 libwebpmux3) \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/prep/bin:$PATH


FROM python AS dependencies
ARG DEBIAN_FRONTEND=noninteractive
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev pkgconf python3-dev python3-venv \
        libavif-dev libjpeg-dev liblcms2-dev libtiff-dev libwebp-dev zlib1g-dev \
    && python3 -m venv /opt/prep

# pillow-simd silently leaves out a codec whose headers it does not find, unless told to `enable` it.
# Without -mavx2 it settles for SSE4.
RUN if [ "$(uname -m)" = x86_64 ]; then \
        CC="cc -mavx2" pip wheel --no-deps --no-binary pillow-simd --wheel-dir /wheels 'pillow-simd>=12.1' \
            -C avif=enable -C jpeg=enable -C lcms=enable -C tiff=enable -C webp=enable -C zlib=enable; \
    fi

# An empty package stands in for ours, so that a change of code reuses this layer. The swap comes last:
# both distributions own PIL/, and pip would put Pillow back for any package that asks for it.
ARG EXTRAS=heif,s3
WORKDIR /build
COPY pyproject.toml ./
RUN mkdir prep loaders && touch README.md \
    && pip install ".[${EXTRAS}]" \
    && pip uninstall --yes shardprep \
    && if [ -d /wheels ]; then pip uninstall --yes pillow && pip install --no-deps /wheels/*.whl; fi


FROM dependencies AS package
COPY README.md setup.py ./
COPY loaders loaders
COPY prep prep
RUN pip install --no-deps --prefix /package .
# The kernel is optional to pip, so a failure to build it would pass unseen.
RUN [ "$(uname -m)" != x86_64 ] || ls /package/lib/*/site-packages/prep/kernel/_native.abi3.so


FROM python
COPY --from=dependencies /opt/prep /opt/prep
# A library missing from this stage would otherwise show only as rejected images.
RUN python -c 'from PIL import _avif, _imaging, _imagingcms, _webp'
COPY --from=package /package /opt/prep
# A number, because Kubernetes cannot tell from a name that the user is not root. Any other id works too.
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["prep"]
CMD ["--help"]
