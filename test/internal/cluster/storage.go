package cluster

import (
	"context"
	"errors"
	"os"

	"github.com/flyteorg/flyte/flytestdlib/contextutils"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/flyteorg/flyte/flytestdlib/promutils"
	"github.com/flyteorg/flyte/flytestdlib/promutils/labeled"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/flyteorg/stow"
)

// As in Flyte's own cloud values, propeller's store is set up for the first bucket alone.
const (
	MetadataBucket = "s3://metadata"
	RawBucket      = "s3://raw"
)

const (
	storageAddress = Address + ":9000"
	// storageKey is MinIO's user and password. Nothing outside the sandbox can reach it.
	storageKey = "local-cluster"
)

func (c *Cluster) startStorage(ctx context.Context) error {
	labeled.SetMetricKeys(contextutils.ProjectKey)
	if err := errors.Join(
		logger.SetConfig(&logger.Config{Mute: true}),
		os.Setenv("MINIO_ROOT_USER", storageKey), os.Setenv("MINIO_ROOT_PASSWORD", storageKey),
		os.Setenv("MINIO_UPDATE", "off"), os.Setenv("MINIO_BROWSER", "off"), os.Setenv("AWS_EC2_METADATA_DISABLED", "true"),
		c.start("minio", "server", "--address="+storageAddress, "--certs-dir=minio-certs", "minio"),
	); err != nil {
		return err
	}
	config := stow.ConfigMap{
		"endpoint": "http://" + storageAddress, "region": "us-east-1", "disable_ssl": "true",
		"auth_type": "accesskey", "access_key_id": storageKey, "secret_key": storageKey,
	}
	location, err := stow.Dial("s3", config)
	for _, bucket := range []string{"metadata", "raw"} {
		if err == nil {
			err = c.await(ctx, "MinIO", func(context.Context) error {
				_, err := location.CreateContainer(bucket)
				return err
			})
		}
	}
	if err != nil {
		return err
	}
	c.Blobs, err = storage.NewDataStoreWithContext(ctx, &storage.Config{
		Type: storage.TypeStow, InitContainer: "raw", MultiContainerEnabled: true, Stow: storage.StowConfig{Kind: "s3", Config: config},
	}, promutils.NewTestScope())
	return err
}
