package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// processes are the cluster's programs, by name. Each runs in the state folder, and has a log.
type processes struct {
	home folders
	// variables are added for each program, and for the tasks' image.
	variables []string
	mutex     sync.Mutex
	running   map[string]*process
}

type process struct {
	*exec.Cmd
	done chan struct{}
}

func (p *processes) logFile(program string) string {
	return filepath.Join(p.home.logs(), program+".log")
}

func (p *processes) start(program string, args ...string) error {
	return p.startAs(program, program, args...)
}

// startAs replaces a program of that name if it is running.
func (p *processes) startAs(program, path string, args ...string) error {
	p.kill(program)
	log, err := os.OpenFile(p.logFile(program), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	started := &process{Cmd: exec.Command(path, args...), done: make(chan struct{})} //nolint:noctx // it ends with the sandbox
	started.Env = append(os.Environ(), p.variables...)
	started.Dir, started.Stdout, started.Stderr = p.home.state(""), log, log
	if err := errors.Join(started.Start(), log.Close()); err != nil {
		return fmt.Errorf("starting %s: %w", program, err)
	}
	go func() {
		_ = started.Wait() // died reports it
		close(started.done)
	}()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.running == nil {
		p.running = map[string]*process{}
	}
	p.running[program] = started
	return nil
}

func (p *processes) kill(program string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if running := p.running[program]; running != nil {
		_ = running.Process.Kill() // it may have ended already
		<-running.done
		delete(p.running, program)
	}
}

// died returns an error if one of those named has ended by itself, or any that is not a propeller.
func (p *processes) died(named []string) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for program, running := range p.running {
		if strings.HasPrefix(program, propellerProgram) && !slices.Contains(named, program) {
			continue
		}
		select {
		case <-running.done:
			delete(p.running, program)
			log, _ := os.ReadFile(p.logFile(program))
			return fmt.Errorf("%s ended with %s:\n%s", program, running.ProcessState, log[max(0, len(log)-1500):])
		default:
		}
	}
	return nil
}
