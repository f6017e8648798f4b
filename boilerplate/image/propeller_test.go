package image

import (
	"archive/tar"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/require"
)

// builtPrograms stands in for a build of ./cmd/..., with each program's name as its content.
func builtPrograms(t *testing.T) (folder string, names []string) {
	commands, err := os.ReadDir("../../cmd")
	require.NoError(t, err)
	folder = t.TempDir()
	for _, command := range commands {
		names = append(names, command.Name())
		require.NoError(t, os.WriteFile(filepath.Join(folder, command.Name()), []byte(command.Name()), 0o600))
	}
	return folder, names
}

func readPropeller(t *testing.T) (v1.Config, map[string]entry) {
	folder, _ := builtPrograms(t)
	config, files := read(t, written(t, Propeller("propeller:1", folder)), "propeller:1")
	return config.Config, files
}

func TestEveryProgramIsOnThePath(t *testing.T) {
	config, files := readPropeller(t)
	_, commands := builtPrograms(t)
	require.Subset(t, commands, []string{"flytepropeller", "flytepropeller-manager", "kubectl-flyte"}, "Flyte's image has these")
	for _, command := range commands {
		require.Equal(t, entry{tar.TypeReg, 0o755, command}, files["bin/"+command])
	}
	require.Regexp(t, `(?m)^PATH=(.*:)?/bin(:|$)`, strings.Join(config.Env, "\n"))
}

func TestTheUserIsNotRootAndCanWriteToItsHome(t *testing.T) {
	config, files := readPropeller(t)
	require.Regexp(t, `^[1-9]\d*:[1-9]\d*$`, config.User)
	require.Contains(t, files["etc/passwd"].content, ":x:"+config.User+":")
	require.Contains(t, config.Env, "HOME=/tmp")
	require.Equal(t, entry{tar.TypeDir, 0o1777, ""}, files["tmp/"])
}

func TestTheBlobStoresAreTrusted(t *testing.T) {
	_, files := readPropeller(t)
	var roots []string
	for block, rest := pem.Decode([]byte(files["etc/ssl/certs/ca-certificates.crt"].content)); block != nil; block, rest = pem.Decode(rest) {
		root, err := x509.ParseCertificate(block.Bytes)
		require.NoError(t, err)
		roots = append(roots, root.Subject.CommonName)
	}
	require.Subset(t, roots, []string{"Amazon Root CA 1", "GTS Root R1", "DigiCert Global Root G2", "ISRG Root X1"})
}

func TestTheSameProgramsGiveTheSameArchive(t *testing.T) {
	folder, _ := builtPrograms(t)
	first, err := os.ReadFile(written(t, Propeller("propeller:1", folder)))
	require.NoError(t, err)
	require.NoError(t, os.Chtimes(filepath.Join(folder, "flytepropeller"), time.Unix(1e9, 0), time.Unix(1e9, 0)))
	second, err := os.ReadFile(written(t, Propeller("propeller:1", folder)))
	require.NoError(t, err)
	require.Equal(t, first, second)
}

func TestTheDockerfileMakesTheSameImage(t *testing.T) {
	text, err := os.ReadFile("../../Dockerfile")
	require.NoError(t, err)
	instruction := func(pattern string) string {
		match := regexp.MustCompile("(?m)^" + pattern + "$").FindSubmatch(text)
		require.NotNil(t, match, pattern)
		return string(match[1])
	}
	config, _ := readPropeller(t)
	copied := strings.ReplaceAll(instruction("COPY --from=build (.*) /bin/"), "/src/bin/", "")
	require.ElementsMatch(t, programs, strings.Fields(copied))
	require.Equal(t, config.User, instruction("USER (.*)"))
	require.Contains(t, config.Env, instruction("ENV (.*)"))
	require.Equal(t, config.Cmd, []string{instruction(`CMD \["(.*)"\]`)})
}
