package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// A jsonDump decodes a dump one item at a time, and counts its lines.
type jsonDump struct {
	*dump
	decoder *json.Decoder
	// allowance stops the decoder from buffering an object that is over the limit.
	allowance io.LimitedReader
	// uncounted holds what the decoder has read from offset on. line is the line at offset.
	uncounted bytes.Buffer
	offset    int64
	line      int
}

func (d *dump) readJSON() error {
	j := &jsonDump{dump: d, line: 1}
	j.allowance = io.LimitedReader{R: io.TeeReader(d.in, &j.uncounted), N: d.limit + 1}
	j.decoder = json.NewDecoder(&j.allowance)
	for {
		token, err := j.decoder.Token()
		if errors.Is(err, io.EOF) && j.allowance.N > 0 {
			return nil
		}
		if err == nil && token != json.Delim('{') {
			return d.notAnObject(j.advance())
		}
		if err == nil {
			err = j.readList()
		}
		if err != nil {
			return j.explain(err)
		}
	}
}

// readList reads an object whose brace has been read. It emits each of its items, then the object without them.
func (j *jsonDump) readList() error {
	line, fields := j.advance(), map[string]json.RawMessage{}
	for j.decoder.More() {
		token, err := j.decoder.Token()
		if key, _ := token.(string); key == "items" {
			err = j.readItems()
		} else if err == nil {
			var value json.RawMessage
			err = j.decoder.Decode(&value)
			fields[key] = value
		}
		if err != nil {
			return err
		}
	}
	if _, err := j.decoder.Token(); err != nil {
		return err
	}
	rest, _ := json.Marshal(fields) // Each field was decoded from JSON.
	return j.emitAll(rest, line)
}

func (j *jsonDump) readItems() error {
	if token, err := j.decoder.Token(); err != nil || token == nil {
		return err
	} else if token != json.Delim('[') {
		return j.notAnObject(j.advance())
	}
	for j.decoder.More() {
		var item json.RawMessage
		if err := j.decoder.Decode(&item); err != nil {
			return err
		}
		line := j.advance() - bytes.Count(item, []byte("\n"))
		if int64(len(item)) > j.limit {
			return j.tooLarge(line)
		}
		if err := j.emitAll([]byte(item), line); err != nil {
			return err
		}
	}
	_, err := j.decoder.Token()
	return err
}

// advance returns the line that the decoder has reached, and renews the allowance.
func (j *jsonDump) advance() int {
	j.line += bytes.Count(j.uncounted.Next(int(j.decoder.InputOffset()-j.offset)), []byte("\n"))
	j.offset, j.allowance.N = j.decoder.InputOffset(), j.limit+1
	return j.line
}

// explain turns an error of the decoder into a problem, and returns any other error as it is.
func (j *jsonDump) explain(err error) error {
	ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	switch _, invalid := errors.AsType[*json.SyntaxError](err); {
	case invalid:
		j.decoder.More() // This skips the white space before the object that failed.
		return unparsable(j.name, j.advance(), err)
	case ended && j.allowance.N == 0:
		return j.tooLarge(j.advance())
	case ended:
		return j.cutShort(j.line + bytes.Count(j.uncounted.Bytes(), []byte("\n")))
	}
	return err
}
