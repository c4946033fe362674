package pipeline

import (
	"context"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"unicode/utf8"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

// Rewritten is the result of [Run.Rewrite].
type Rewritten struct {
	// Text is the one source rewritten, when there is no output folder. If it is not UTF-8, which a
	// JSON string cannot hold, it is in Base64 instead.
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty"`
	// Out is the folder that was written, if one was, and Files are the files in it.
	Out     string           `json:"out,omitempty"`
	Files   []string         `json:"files,omitempty"`
	Images  int              `json:"images"`
	Waivers []payload.Waiver `json:"waivers,omitempty"`
}

// Rewrite points the sources at the mirror without copying anything.
func (r *Run) Rewrite(ctx context.Context) (*Rewritten, error) {
	to, err := r.mirror()
	if err != nil {
		return nil, err
	}
	rel, err := r.load(ctx)
	if err != nil {
		return nil, err
	}
	// Nothing is copied, so in the lock's own mirror the images are where the lock says.
	if rel.pins != nil && rel.pins.Placement != nil && rel.pins.Placement.Mirror.String() == to.String() {
		r.Naming = completed(r.Naming, rel.pins.Placement.Mirror)
		if to, err = r.mirror(); err != nil {
			return nil, err
		}
	}
	r.takeMirrorDigests(rel)
	if r.Out == "" {
		return r.rewriteOne(ctx, rel, to)
	}
	r.checkOut(rel)
	opts, err := r.offlineAccess(to)
	if err != nil {
		return nil, err
	}
	files, lock, err := r.emit(ctx, rel, to, opts)
	if err != nil || r.has(payload.Failure) {
		return nil, err
	}
	result := &Rewritten{Images: len(lock.Content.Images), Waivers: lock.Content.Waivers}
	// Output with findings is worth looking at, but never takes the place of an earlier one.
	if r.has(payload.Finding) && r.out().IsOutput() {
		return result, nil
	}
	if err := r.out().Check(pathsOf(files)); err != nil {
		return nil, unfitOut(err)
	}
	if err := r.writeOut(ctx, files, ctx.Err, lockName); err != nil {
		return nil, err
	}
	result.Out, result.Files = string(r.out()), pathsOf(files)
	return result, nil
}

func (r *Run) rewriteOne(ctx context.Context, rel *release, to payload.Mirror) (*Rewritten, error) {
	oneFile := len(r.Sources) == 1 && len(rel.sources.Documents) == 1 && len(rel.sources.Builds)+len(rel.sources.Charts) == 0
	if !oneFile && !r.has(payload.BadInput) {
		return nil, Usagef("only one file can go to standard output: add --out DIR")
	}
	_, collisions := payload.Place(rel.inventory.Images, to)
	r.report(collisions...)
	files, err := r.rewriteSources(ctx, rel, to)
	if err != nil || r.has(payload.Failure) {
		return nil, err
	}
	result := &Rewritten{Images: len(rel.inventory.Images), Waivers: rel.inventory.Waivers}
	if data := files[0].Data; utf8.Valid(data) {
		result.Text = string(data)
	} else {
		result.Base64 = data
	}
	return result, nil
}

// takeMirrorDigests replaces the upstream digests that pin gave by those in the mirror, which differ for a trimmed index.
func (r *Run) takeMirrorDigests(rel *release) {
	if rel.pins == nil {
		return
	}
	locked := bySource(rel.pins.Content.Images)
	for i, img := range rel.inventory.Images {
		if earlier, ok := locked[img.Source]; ok {
			rel.inventory.Images[i].Digest = earlier.Digest
		}
	}
}

// offlineAccess says how nodes reach the mirror from the settings alone: every --ca-file is taken to be its CA.
func (r *Run) offlineAccess(to payload.Mirror) (rewrite.ConfigOptions, error) {
	opts := rewrite.ConfigOptions{PlainHTTP: slices.Contains(r.PlainHTTP, to.Host)}
	for _, file := range config.Strings(r.CAFiles) {
		data, err := os.ReadFile(file)
		if err != nil {
			return opts, badInput(fmt.Errorf("--ca-file: %w", err))
		}
		certificates := certificatesIn(data)
		if len(certificates) == 0 {
			return opts, badInput(fmt.Errorf("--ca-file: %s holds no PEM certificate", file))
		}
		opts.CA = append(opts.CA, certificates...)
	}
	return opts, nil
}

// certificatesIn leaves out any key that shares the file, which must not reach the output.
func certificatesIn(data []byte) (certificates []byte) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return certificates
}
