package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/docker/client"
)

// endpoint is the address of an engine.
type endpoint struct {
	url *url.URL
	// tls is nil for a plain connection.
	tls *tls.Config
}

func (e endpoint) String() string { return e.url.String() }

// findEndpoint applies the docker command's order: the given host, DOCKER_HOST,
// DOCKER_CONTEXT, the current context, the default socket.
func findEndpoint(host string, opts Options, currentContext string) (endpoint, error) {
	host = cmp.Or(host, strings.TrimSpace(opts.getenv("DOCKER_HOST")))
	if name := cmp.Or(opts.getenv("DOCKER_CONTEXT"), currentContext, "default"); host == "" && name != "default" {
		e, err := contextEndpoint(settingsDir(opts), name)
		if err != nil {
			return endpoint{}, fmt.Errorf("context %q: %w; choose one of \"docker context ls\", or set docker.host", name, err)
		}
		return e, nil
	}
	verify := opts.getenv("DOCKER_TLS_VERIFY") != ""
	useTLS := verify || opts.getenv("DOCKER_TLS") != ""
	u, err := parseHost(host, useTLS)
	if err != nil {
		return endpoint{}, fmt.Errorf("DOCKER_HOST %w", err)
	}
	e := endpoint{url: u}
	if useTLS && u.Scheme == "tcp" {
		e.tls, err = loadTLS(cmp.Or(opts.getenv("DOCKER_CERT_PATH"), settingsDir(opts)), !verify)
	}
	return e, err
}

func contextEndpoint(dir, name string) (e endpoint, err error) {
	if dir == "" {
		return e, errors.New("neither DOCKER_CONFIG nor HOME is set")
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	var meta struct {
		Endpoints struct {
			Docker struct {
				Host          string
				SkipTLSVerify bool
			}
		}
	}
	if err := readJSON(filepath.Join(dir, "contexts", "meta", id, "meta.json"), &meta); err != nil {
		return e, err
	}
	certs := filepath.Join(dir, "contexts", "tls", id, "docker")
	_, err = os.Stat(certs)
	useTLS := err == nil || meta.Endpoints.Docker.SkipTLSVerify
	if e.url, err = parseHost(meta.Endpoints.Docker.Host, useTLS); err != nil {
		return e, fmt.Errorf("its host %w", err)
	}
	if useTLS && e.url.Scheme == "tcp" {
		e.tls, err = loadTLS(certs, meta.Endpoints.Docker.SkipTLSVerify)
	}
	return e, err
}

// parseHost fills in what the docker command does. Its error leaves out the host,
// which may hold a password.
func parseHost(host string, useTLS bool) (*url.URL, error) {
	if host == "" || host == "unix://" {
		host = client.DefaultDockerHost
	}
	if socket, ok := strings.CutPrefix(host, "unix://"); ok {
		return &url.URL{Scheme: "unix", Path: filepath.Clean(socket)}, nil
	}
	if !strings.Contains(host, "://") {
		host = "tcp://" + host
	}
	bad := errors.New("must be unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST, with no password")
	u, err := url.Parse(host)
	if err != nil || u.Host == "" {
		return nil, bad
	}
	switch _, hasPassword := u.User.Password(); {
	case u.Scheme == "ssh" && !hasPassword:
	case u.Scheme == "tcp" && u.User == nil:
		port := "2375"
		if useTLS {
			port = "2376"
		}
		u.Host = net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), port))
	default:
		return nil, bad
	}
	return u, nil
}

// loadTLS uses whichever of ca.pem, cert.pem and key.pem are in dir.
func loadTLS(dir string, skipVerify bool) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: skipVerify}
	if dir == "" {
		return config, nil
	}
	authority := filepath.Join(dir, "ca.pem")
	if pem, err := os.ReadFile(authority); err == nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", authority)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")); err == nil {
		config.Certificates = []tls.Certificate{pair}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cert.pem and key.pem in %s: %w", dir, err)
	}
	return config, nil
}

// clientHost is the address as the SDK needs it, which knows no ssh.
func (e endpoint) clientHost() string {
	switch e.url.Scheme {
	case "ssh":
		return "tcp://" + e.url.Host
	case "unix":
		return "unix://" + e.url.Path
	}
	return e.String()
}

func (e endpoint) transport() *http.Transport {
	t := &http.Transport{TLSClientConfig: e.tls, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}
	switch e.url.Scheme {
	case "unix":
		// A local connection costs nothing, and one that is not kept is never stale.
		t.DisableKeepAlives = true
		t.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", e.url.Path)
		}
	case "ssh":
		t.DialContext = func(context.Context, string, string) (net.Conn, error) { return dialSSH(e.url) }
	default:
		t.Proxy = http.ProxyFromEnvironment
	}
	return t
}
