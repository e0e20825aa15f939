package main

import (
	"net"
	"time"
)

// newLink returns a loopback address that leads to target with the delay of a network. A connection takes one round trip to open.
func newLink(target string, roundTrip time.Duration) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			open := time.Now().Add(roundTrip)
			go carry(near, far, open, roundTrip/2)
			go carry(far, near, open, roundTrip/2)
		}
	}()
	return listener, nil
}

// carry delivers each piece delay after it was sent, or after the connection was open.
func carry(from, to net.Conn, open time.Time, delay time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 256)
	go func() {
		defer to.Close()
		for p := range pieces {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // The other direction notices a broken connection.
		}
	}()
	defer close(pieces)
	for {
		data := make([]byte, 16<<10)
		n, err := from.Read(data)
		if err != nil {
			return
		}
		pieces <- piece{data[:n], time.Now().Add(max(0, time.Until(open)) + delay)}
	}
}
