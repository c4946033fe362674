package wire

import (
	"bytes"
	"context"
	"io"
	"net/http"
)

// replayLimit is the longest body that RoundTrip reads whole before it returns.
const replayLimit = 16 << 20

// RoundTrip serves an ordinary [http.Client]. It retries requests that only read, and reads the start
// of a body ahead, so that a document which breaks off is fetched again.
func (t *Transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	if req.Method != http.MethodGet && req.Method != http.MethodHead {
		return t.Send(req, Call{Lane: Small})
	}
	err = t.Retry(req.Context(), func(ctx context.Context) (err error) {
		resp, err = t.fetch(req.WithContext(ctx)) //nolint:bodyclose // The caller closes it.
		return err
	})
	return resp, err
}

func (t *Transport) fetch(req *http.Request) (*http.Response, error) {
	resp, err := t.Send(req, Call{Lane: Small})
	if err != nil {
		return nil, err
	}
	if err := CheckTransient(resp); err != nil {
		return nil, err
	}
	start, err := io.ReadAll(io.LimitReader(resp.Body, replayLimit))
	if err != nil {
		resp.Body.Close()
		return nil, err
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), resp.Body), resp.Body}
	return resp, nil
}
