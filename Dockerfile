# What `make image` builds, on Alpine, which adds a shell:
#   docker build --build-arg VERSION=v0.1.0 -t flyte-elastic:v0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION=unknown
RUN GOARCH=$TARGETARCH make build VERSION="$VERSION"

# The base has the CA certificates and /tmp.
FROM alpine:3.22
COPY --from=build /src/bin/flytepropeller /src/bin/flytepropeller-manager /src/bin/kubectl-flyte /src/bin/flyte-elastic /src/bin/flyte-elastic-runtime /bin/
USER 65534:65534
ENV HOME=/tmp
CMD ["flytepropeller"]
