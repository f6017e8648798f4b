// Package setup names what the plugin renders and the runtime's program reads. A task's pods may outlive the plugin
// that rendered them, and get a newer image: add to these, and never change one.
package setup

// Program is the runtime's program, which its image has on its PATH.
const Program = "flyte-elastic-runtime"

// ImageSetting is the configuration key of that image.
const ImageSetting = "plugins.elastic.runtime.image"

// Folder is where a worker has the program and the shim.
const Folder = "/flyte-elastic"

// SecretSuffix follows a job's name in that of the Secret with its token.
const SecretSuffix = "-flyte-elastic" //nolint:gosec // a name

// The program's commands.
const (
	Install    = "install"
	Supervise  = "supervise"
	Coordinate = "coordinate"
)

// The variables, which the supervisor keeps from the task.
const (
	TokenVariable   = "FLYTE_ELASTIC_TOKEN" //nolint:gosec // a name
	PodNameVariable = "FLYTE_ELASTIC_POD_NAME"
	PodUIDVariable  = "FLYTE_ELASTIC_POD_UID"
	PodIPVariable   = "FLYTE_ELASTIC_POD_IP"
	// KeepStateVariable is the option keep-state. It is no flag, since an earlier release's program would refuse that.
	KeepStateVariable = "FLYTE_ELASTIC_KEEP_STATE"
	// PlacesVariable has a line for each attempt's place for snapshots in the blob store, the present one's first.
	PlacesVariable = "FLYTE_ELASTIC_SNAPSHOT_PLACES"
	// OwnPrefix, before one of MasterVariables, holds the task's own value for it.
	OwnPrefix = "FLYTE_ELASTIC_OWN_"
)

// MasterVariables are those that the operator sets only because the coordinator is the job's Master.
var MasterVariables = []string{"MASTER_ADDR", "MASTER_PORT", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_NODE_RANK", "RANK", "WORLD_SIZE"}
