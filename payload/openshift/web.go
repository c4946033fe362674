package openshift

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/weburl"
)

const (
	webAttempts = 3
	webPause    = 250 * time.Millisecond
	webTimeout  = time.Minute
	maxJSONSize = 64 << 20
)

// get returns the body at address, and tries again after a fault that may pass.
func get(ctx context.Context, client *http.Client, address *url.URL, accept string, limit int64) ([]byte, error) {
	for attempt := 1; ; attempt++ {
		body, err := getOnce(ctx, cmp.Or(client, http.DefaultClient), address, accept, limit)
		if err == nil {
			return body, nil
		}
		if attempt == webAttempts || !errors.Is(err, payload.ErrUnreachable) {
			return nil, fmt.Errorf("%s: %w", weburl.Public(address), err)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Duration(attempt) * webPause):
		}
	}
}

func getOnce(ctx context.Context, client *http.Client, address *url.URL, accept string, limit int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, webTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", payload.ErrUnreachable, cmp.Or(errors.Unwrap(err), err))
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusNotFound:
		return nil, payload.ErrNotFound
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return nil, payload.ErrDenied
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return nil, fmt.Errorf("%w: %s", payload.ErrUnreachable, response.Status)
	case status != http.StatusOK:
		return nil, fmt.Errorf("the server answered %s", response.Status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", payload.ErrUnreachable, err)
	}
	if int64(len(body)) > limit {
		return nil, fmt.Errorf("the answer is longer than %d bytes", limit)
	}
	return body, nil
}

func getJSON[T any](ctx context.Context, client *http.Client, address *url.URL) (T, error) {
	var value T
	body, err := get(ctx, client, address, "application/json", maxJSONSize)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, fmt.Errorf("%s: %w", weburl.Public(address), err)
	}
	return value, nil
}
