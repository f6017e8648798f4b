# Propeller with the elastic plugins, as a stand-in for Flyte's own image:
#   docker build --build-arg VERSION="$(git describe --tags --always)" -t flytepropeller .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION=unknown
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH make build VERSION="$VERSION"

FROM alpine:3.22
COPY --from=build /src/bin/ /bin/
USER 65534:65534
CMD ["flytepropeller"]
