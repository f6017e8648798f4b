package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
)

// cgroup holds the cluster's pods. It is the one thing that the sandbox shares with the host.
const cgroup = "flyte-elastic"

// fixedFolders are paths that the cluster's programs cannot be told to change. Each gets a private tmpfs.
var fixedFolders = []string{"/run/containerd", "/var/lib/kubelet", "/var/lib/cni", "/var/log/containers", "/tmp/k8s-webhook-server"}

// kernelSettings are those that the kubelet would otherwise change for the whole host. It is shown its own values.
var kernelSettings = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

// lock keeps two clusters from sharing the cache. The kernel releases it if the process dies.
func lock(cache string) (unlock func(), err error) {
	file, err := os.Create(filepath.Join(cache, "lock"))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another local cluster is using %s", cache), file.Close())
	}
	return func() { _ = file.Close() }, nil
}

// runSandbox runs this program again as the first process of new PID, mount and network namespaces. When that
// process ends, or this one dies, the kernel ends every other and drops their mounts, so only files remain to remove.
func runSandbox(ctx context.Context, home folders) (code int, err error) {
	if err := errors.Join(removeRemains(home), os.RemoveAll(home.logs())); err != nil {
		return 1, fmt.Errorf("cleaning up after an earlier run: %w", err)
	}
	for _, folder := range fixedFolders {
		if os.Mkdir(folder, 0o755) == nil {
			defer os.Remove(folder) //nolint:errcheck // an empty folder at worst
		}
	}
	defer func() { err = errors.Join(err, removeRemains(home)) }()

	runtime.LockOSThread() // Pdeathsig follows the thread
	command := again(ctx, "init")
	command.Env = append(command.Env, cacheVariable+"="+home.cache, checkoutVariable+"="+home.checkout, "PATH="+home.searchPath())
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL,
	}
	var exit *exec.ExitError
	if err := command.Run(); errors.As(err, &exit) {
		return max(exit.ExitCode(), 1), nil
	} else if err != nil {
		return 1, fmt.Errorf("creating the cluster's namespaces: %w", err)
	}
	return 0, nil
}

func again(ctx context.Context, stage string) *exec.Cmd {
	command := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	command.Env = append(os.Environ(), stageVariable+"="+stage)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command
}

// runInit furnishes the sandbox, starts the program in it, and reaps the orphans that containerd leaves.
func runInit(home folders, options Options) (int, error) {
	syscall.Umask(0) // pods that are not root write to the shared folder too
	if err := furnish(home, options); err != nil {
		return 1, fmt.Errorf("setting up the sandbox: %w", err)
	}
	signal.Ignore(syscall.SIGPIPE)
	program := again(context.Background(), "program")
	if err := program.Start(); err != nil {
		return 1, err
	}
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case pid == program.Process.Pid && status.Exited():
			return status.ExitStatus(), nil
		case pid == program.Process.Pid:
			return 1, nil
		case err != nil && !errors.Is(err, syscall.EINTR):
			return 1, err
		}
	}
}

func furnish(home folders, options Options) error {
	// Cut off from the host first, then shared again, as the kubelet needs.
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return err
	}
	errs := []error{
		syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, ""),
		syscall.Mount("proc", "/proc", "proc", 0, ""),
		os.MkdirAll(home.state("kernel"), 0o755), os.MkdirAll(home.logs(), 0o755),
	}
	for _, folder := range fixedFolders {
		errs = append(errs, syscall.Mount("tmpfs", folder, "tmpfs", 0, "mode=755"))
	}
	for name, value := range kernelSettings {
		copied := filepath.Join(home.state("kernel"), filepath.Base(name))
		errs = append(errs, os.WriteFile(copied, []byte(value), 0o644), syscall.Mount(copied, "/proc/sys/"+name, "", syscall.MS_BIND, ""))
	}
	for _, folder := range cgroupFolders() {
		errs = append(errs, os.MkdirAll(folder, 0o755))
	}
	if options.Crowded {
		errs = append(errs, showCPUs(home))
	}
	return errors.Join(errs...)
}

// showCPUs has the kubelet count each CPU 8 times, as if in that many NUMA nodes, so that the requests of several tasks
// fit on a small machine. Containers mount a /sys of their own.
func showCPUs(home folders) error {
	cpus, err := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*")
	nodes, errs := home.state("kernel/node"), []error{err}
	for i := range 8 {
		node := fmt.Sprint(nodes, "/node", i)
		errs = append(errs, os.MkdirAll(node, 0o755))
		for _, cpu := range cpus {
			errs = append(errs, os.Symlink(cpu, filepath.Join(node, filepath.Base(cpu))))
		}
	}
	return errors.Join(append(errs, syscall.Mount(nodes, "/sys/devices/system/node", "", syscall.MS_BIND, ""))...)
}

// cgroupFolders returns the cluster's cgroup in each hierarchy.
func cgroupFolders() []string {
	const root = "/sys/fs/cgroup"
	hierarchies, _ := filepath.Glob(root + "/*/cgroup.procs")
	if _, err := os.Stat(root + "/cgroup.controllers"); err == nil {
		hierarchies = []string{root + "/cgroup.procs"}
	}
	for i, file := range hierarchies {
		hierarchies[i] = filepath.Join(filepath.Dir(file), cgroup)
	}
	return hierarchies
}

func removeRemains(home folders) error {
	var groups []string
	for _, root := range cgroupFolders() {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return nil
		})
	}
	errs := []error{os.RemoveAll(home.state(""))}
	for _, group := range slices.Backward(groups) {
		if err := os.Remove(group); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
