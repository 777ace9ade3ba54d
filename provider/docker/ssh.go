package docker

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"os/exec"
	"strings"
	"time"
)

// dialSSH reaches a remote engine as the docker command does: through the ssh
// program, and "docker system dial-stdio" on the other side.
func dialSSH(u *url.URL) (net.Conn, error) {
	args := []string{"-o", "ConnectTimeout=30", "-T"}
	if u.User != nil {
		args = append(args, "-l", u.User.Username())
	}
	if u.Port() != "" {
		args = append(args, "-p", u.Port())
	}
	args = append(args, "--", u.Hostname(), "docker")
	if strings.Trim(u.Path, "/") != "" {
		// The remote shell reads this. Escaping leaves no quote in the path.
		args = append(args, "'--host=unix://"+strings.ReplaceAll(u.EscapedPath(), "'", "%27")+"'")
	}

	ctx, kill := context.WithCancel(context.Background())
	near, far := net.Pipe()
	conn := &sshConn{Conn: near, kill: kill, exited: make(chan struct{})}
	cmd := exec.CommandContext(ctx, "ssh", append(args, "system", "dial-stdio")...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = far, &conn.stderr, time.Second
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, err
	}
	go func() { _, _ = io.Copy(stdin, far) }()
	go func() {
		conn.failure = cmd.Wait()
		close(conn.exited)
		far.Close()
	}()
	return conn, nil
}

// sshConn is the standard input and output of an ssh process.
type sshConn struct {
	net.Conn
	kill context.CancelFunc
	// exited guards the two fields below.
	exited  chan struct{}
	failure error
	stderr  bytes.Buffer
}

func (c *sshConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, c.explain(err)
}

func (c *sshConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, c.explain(err)
}

func (c *sshConn) Close() error {
	defer c.kill()
	return c.Conn.Close()
}

// explain replaces the error of a closed pipe with what ssh said.
func (c *sshConn) explain(err error) error {
	select {
	case <-c.exited:
		if err != nil && c.failure != nil {
			return fmt.Errorf("ssh: %w: %s", c.failure, bytes.TrimSpace(c.stderr.Bytes()))
		}
	default:
	}
	return err
}
