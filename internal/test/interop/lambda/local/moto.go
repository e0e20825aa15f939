package main

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"time"
)

// A moto is the running AWS stand-in. It is always on loopback.
type moto struct {
	url    *url.URL
	cancel context.CancelFunc
	ended  chan struct{}
	state  error
}

func startMoto(ctx context.Context, python string) (*moto, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := free.Addr().String()
	free.Close()
	_, port, _ := net.SplitHostPort(address)

	ctx, cancel := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, python, "internal/test/interop/testdata/moto_server.py", port)
	cmd.Env, cmd.Stderr = []string{"AWS_EC2_METADATA_DISABLED=true"}, os.Stderr // None of the user's credentials.
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, fmt.Errorf("start moto: %w", err)
	}
	m := &moto{url: &url.URL{Scheme: "http", Host: address}, cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(m.ended)
		m.state = cmd.Wait()
	}()
	for {
		select {
		case <-m.ended:
			return nil, m.wait()
		case <-time.After(100 * time.Millisecond):
			if conn, err := net.Dial("tcp", address); err == nil {
				return m, conn.Close()
			}
		}
	}
}

func (m *moto) wait() error {
	<-m.ended
	return fmt.Errorf("moto has ended: %w", m.state)
}

func (m *moto) stop() {
	m.cancel()
	<-m.ended
}
