package keyless

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/relmirror/relmirror/payload"
)

// FetchRoot gets the trusted root of Sigstore's public instance. The Update Framework (TUF) checks it against keys
// that are built into the library. Nothing is cached.
func FetchRoot(ctx context.Context, client *http.Client) ([]byte, error) {
	return fetchRoot(ctx, client, tuf.DefaultOptions())
}

func fetchRoot(ctx context.Context, client *http.Client, opts *tuf.Options) ([]byte, error) {
	repository, err := tuf.New(opts.WithDisableLocalCache().WithFetcher(downloader{ctx, client}))
	if err != nil {
		return nil, err
	}
	return repository.GetTarget("trusted_root.json")
}

// A downloader gives TUF the run's proxy, authorities and retries.
type downloader struct {
	ctx    context.Context
	client *http.Client
}

func (d downloader) DownloadFile(address string, limit int64, _ time.Duration) ([]byte, error) {
	data, err := payload.Download(d.ctx, d.client, address, "", limit)
	if errors.Is(err, payload.ErrNotFound) { // This is how TUF learns that it has the newest keys.
		return nil, &metadata.ErrDownloadHTTP{StatusCode: http.StatusNotFound, URL: address}
	}
	return data, err
}
