//go:build interop

package interop

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience is how long a process has to start listening, on the busiest machine.
const patience = 3 * time.Minute

// Command prepares a Tool, or a program given by its path. It inherits nothing but
// PATH: it gets an empty home, dummy AWS credentials and no telemetry, and Node listens
// only on loopback. Append to its Env for more. It ends with the test, as do its children.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	if !filepath.IsAbs(program) {
		program = Tool(t, program)
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{
		"PATH=" + strings.Join(searchPath(t), string(os.PathListSeparator)),
		"HOME=" + cmd.Dir,
		"NO_COLOR=1",
		"NODE_OPTIONS=--require " + strconv.Quote(Script(t, "loopback.cjs")),
		"MCP_INSPECTOR_SECRET_STORE=memory",
		"SAM_CLI_TELEMETRY=0",
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_REGION=us-east-1", "AWS_DEFAULT_REGION=us-east-1",
		"AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Run returns what a command prints on standard output. It must succeed.
func Run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s\n%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// A Process is a Command that runs until its test ends.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}
	output output
}

// Start starts a Command. If the test fails, the end of what it printed is logged.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	if err := cmd.Start(); err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Being killed is its usual end.
	}()
	t.Cleanup(func() {
		p.Stop()
		if output := p.Output(); t.Failed() {
			t.Logf("%s printed:\n%s", cmd, output[max(0, len(output)-4096):])
		}
	})
	return p
}

// Stop kills the process and its children, and waits for it.
func (p *Process) Stop() {
	select {
	case <-p.exited:
	default:
		if err := p.cmd.Cancel(); err != nil && !errors.Is(err, syscall.ESRCH) {
			p.t.Errorf("stopping %s: %v", p.cmd, err)
		}
		<-p.exited
	}
}

// Output returns what the process has printed so far, on both streams.
func (p *Process) Output() string {
	p.output.Lock()
	defer p.output.Unlock()
	return string(p.output.text)
}

// Await waits until ready reports true. The test fails if the process ends first.
func (p *Process) Await(what string, ready func() bool) {
	p.t.Helper()
	for deadline := time.After(patience); !ready(); {
		select {
		case <-p.exited:
			p.t.Fatalf("%s ended (%s) before %s", p.cmd, p.cmd.ProcessState, what)
		case <-deadline:
			p.t.Fatalf("%s: waited %s for %s", p.cmd, patience, what)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// AwaitPort waits until the process listens on an address.
func (p *Process) AwaitPort(address Address) {
	p.t.Helper()
	p.Await("listening on "+address.String(), func() bool {
		conn, err := net.Dial("tcp", address.String())
		return err == nil && conn.Close() == nil
	})
}

type output struct {
	sync.Mutex
	text []byte
}

func (o *output) Write(text []byte) (int, error) {
	o.Lock()
	defer o.Unlock()
	o.text = append(o.text, text...)
	return len(text), nil
}

// An Address is a port on 127.0.0.1.
type Address struct{ Port string }

func (a Address) String() string { return "127.0.0.1:" + a.Port }

// URL returns the address as the base of a URL.
func (a Address) URL() string { return "http://" + a.String() }

// FreeAddress reserves an address for a process to listen on, until the test ends.
// Its port is below those that the kernel hands out, or any listener on port 0 could take it first.
// The UDP port of the same number is held as a lock against the tests in other processes.
func FreeAddress(t testing.TB) Address {
	t.Helper()
	const first, count = 20000, 10000
	for range 100 {
		address := Address{strconv.Itoa(first + rand.IntN(count))}
		lock, err := net.ListenPacket("udp", address.String())
		if err != nil {
			continue
		}
		t.Cleanup(func() { lock.Close() })
		if listener, err := net.Listen("tcp", address.String()); err == nil && listener.Close() == nil {
			return address
		}
	}
	t.Fatalf("found no free port from %d to %d", first, first+count-1)
	return Address{}
}
