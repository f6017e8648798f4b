package cli

import (
	"errors"
	"fmt"
	"os"

	flyteconfig "github.com/flyteorg/flyte/flytestdlib/config"
	"github.com/flyteorg/flyte/flytestdlib/config/viper"
	"github.com/spf13/cobra"

	"github.com/flyte-elastic/flyte-elastic/config"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/input"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
)

// loadConfig puts a file through propeller's own loader, which also sets Flyte's global pod settings.
func loadConfig(command *cobra.Command, path string) (cfg config.Config, err error) {
	if path == "" {
		return cfg, nil
	}
	file, name, err := open(command, path)
	if err != nil {
		return cfg, err
	}
	defer func() {
		if err = errors.Join(err, file.Close()); err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	}()
	clean, err := input.Config(file)
	if err != nil {
		return cfg, err
	}
	// The loader reads only files, and only tidy ones.
	tidy, err := os.CreateTemp("", "flyte-elastic-*.yaml")
	if err != nil {
		return cfg, err
	}
	defer os.Remove(tidy.Name()) //nolint:errcheck // a small temporary file
	_, err = tidy.Write(clean)
	if err := errors.Join(err, tidy.Close()); err != nil {
		return cfg, err
	}
	if err := viper.NewAccessor(flyteconfig.Options{SearchPaths: []string{tidy.Name()}}).UpdateConfig(command.Context()); err != nil {
		return cfg, err
	}
	if cfg, err = config.Load(); err != nil {
		return cfg, err
	}
	return cfg, plan.CheckDefaults(cfg.Defaults)
}
