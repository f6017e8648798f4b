package plugin

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// Each store is Flyte's own driver, over a server that lists the keys in that cloud's format.
func TestErrorFilesAreFoundInEveryKindOfStore(t *testing.T) {
	for kind, open := range map[string]func(*testing.T, []string) storage.StowConfig{
		"AWS": awsListing(""), "MinIO": awsListing("http://minio.invalid"), "GCS": gcsListing, "Azure": azureListing, "local": localListing,
	} {
		for _, folder := range []string{"metadata/run/n0/data/1", "metadata/a+b=c é/n0/data/1"} {
			t.Run(kind+" "+folder, func(t *testing.T) {
				keys := []string{
					folder + "/dn0/1/error.pb", folder + "/error-0a1b.pb", folder + "/error.pb", folder + "/outputs.pb", folder + "0/error-later.pb",
				}
				store, err := storage.NewDataStore(&storage.Config{Type: storage.TypeStow, InitContainer: "bucket", Stow: open(t, keys)}, fixtures.Scope())
				require.NoError(t, err)
				prefix := store.GetBaseContainerFQN(t.Context()) + storage.DataReference("/"+folder)
				names, err := results{store, ioutils.NewReadOnlyOutputFilePaths(t.Context(), store, prefix)}.errorFiles(t.Context())
				require.NoError(t, err)
				require.ElementsMatch(t, []string{"error-0a1b.pb", "error.pb"}, names)
			})
		}
	}
}

type inProcess http.HandlerFunc

func (serve inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	serve(recorder, request)
	response := recorder.Result()
	response.Request = request
	return response, nil
}

// answerAllRequests keeps a driver that uses Go's default transport from opening any socket.
func answerAllRequests(t *testing.T, serve inProcess) {
	before := http.DefaultTransport
	t.Cleanup(func() { http.DefaultTransport = before })
	http.DefaultTransport = serve
}

func elements(format string, keys []string) (xml string) {
	for _, key := range keys {
		xml += fmt.Sprintf(format, html.EscapeString(key))
	}
	return xml
}

func awsListing(endpoint string) func(*testing.T, []string) storage.StowConfig {
	return func(t *testing.T, keys []string) storage.StowConfig {
		t.Setenv("AWS_CA_BUNDLE", "")
		answerAllRequests(t, func(w http.ResponseWriter, _ *http.Request) {
			const object = `<Contents><Key>%s</Key><ETag>x</ETag><Size>1</Size><StorageClass>STANDARD</StorageClass></Contents>`
			_, _ = io.WriteString(w, "<ListBucketResult><IsTruncated>false</IsTruncated>"+elements(object, keys)+"</ListBucketResult>")
		})
		config := map[string]string{"auth_type": "accesskey", "access_key_id": "id", "secret_key": "key", "region": "us-east-1"}
		if endpoint != "" {
			config["endpoint"] = endpoint
		}
		return storage.StowConfig{Kind: "s3", Config: config}
	}
}

func azureListing(t *testing.T, keys []string) storage.StowConfig {
	answerAllRequests(t, func(w http.ResponseWriter, r *http.Request) {
		const properties = `<Properties><Last-Modified>Mon, 02 Jan 2006 15:04:05 GMT</Last-Modified><Etag>x</Etag><Content-Length>1</Content-Length></Properties>`
		items := "<Containers><Container><Name>bucket</Name>" + properties + "</Container></Containers>"
		if r.FormValue("restype") == "container" {
			items = "<Blobs>" + elements("<Blob><Name>%s</Name>"+properties+"</Blob>", keys) + "</Blobs>"
		}
		_, _ = io.WriteString(w, "<EnumerationResults>"+items+"<NextMarker/></EnumerationResults>")
	})
	return storage.StowConfig{Kind: "azure", Config: map[string]string{"account": "test", "key": "a2V5", "domain_suffix": "invalid"}}
}

func gcsListing(t *testing.T, keys []string) storage.StowConfig {
	var items []map[string]string
	for _, key := range keys {
		items = append(items, map[string]string{"bucket": "bucket", "name": key})
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"access_token": "token", "name": "bucket", "items": items})
	}))
	t.Cleanup(server.Close)
	t.Setenv("STORAGE_EMULATOR_HOST", server.URL)
	t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(server.URL, "http://"))
	credentials := fmt.Sprintf(`{"type": "authorized_user", "refresh_token": "token", "token_uri": %q}`, server.URL)
	return storage.StowConfig{Kind: "google", Config: map[string]string{"json": credentials, "project_id": "test"}}
}

func localListing(t *testing.T, keys []string) storage.StowConfig {
	root := t.TempDir()
	for _, key := range keys {
		file := filepath.Join(root, "bucket", key)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
		require.NoError(t, os.WriteFile(file, nil, 0o600))
	}
	return storage.StowConfig{Kind: "local", Config: map[string]string{"path": root}}
}
