package adminapitest

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
)

// HTTPClient returns a client that reaches the server's Handler at any URL, with
// no socket, so that it works in virtual time. It cannot open a WebSocket.
func (s *Server) HTTPClient() *http.Client {
	return &http.Client{Transport: handlerTransport{s.Handler()}}
}

type handlerTransport struct{ handler http.Handler }

func (t handlerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	in := req.Clone(req.Context())
	in.Body = cmp.Or(in.Body, io.ReadCloser(http.NoBody))
	defer in.Body.Close()
	in.Host, in.RemoteAddr = cmp.Or(in.Host, in.URL.Host), loopbackIP+":0"

	w := &recorder{header: http.Header{}, status: http.StatusOK}
	t.handler.ServeHTTP(w, in)
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: w.status, Header: w.header, Body: io.NopCloser(w), ContentLength: int64(w.Len()), Request: req,
	}, nil
}

// recorder stands in for httptest's, which would bring test flags into a program.
type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
