// Package gostrings recovers the string constants of a compiled Go program, and the places that use them.
//
// The linker stores constants end to end, with no separator and, in a stripped program, no symbol. But it keeps only those
// that something refers to, so each begins at an address that an instruction or a string header holds.
package gostrings

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

const (
	// maxDataSize bounds the memory that one section can take.
	maxDataSize = 256 << 20
	chunkSize   = 1 << 20
)

// ErrUnsupported is the error for anything but a 64-bit, little-endian ELF file that Go built.
var ErrUnsupported = errors.New("not a Go program whose string constants relmirror can read")

// A Use is a place that refers to a string.
type Use struct {
	// Text is the string. It may be followed by bytes that nothing refers to, or be other read-only data.
	Text []byte
	// Site is the address of an instruction if InCode is set, and otherwise of a variable or an element of a table.
	Site   uint64
	InCode bool
}

// A reference is a place that holds an address.
type reference struct {
	site, target uint64
	inCode       bool
}

// Read returns the uses of a program's strings in the order of their sites, so that those of one function or one table
// are side by side. Instructions are decoded for amd64 and arm64.
func Read(file io.ReaderAt) ([]Use, error) {
	f, err := elf.NewFile(file)
	if err != nil || f.Class != elf.ELFCLASS64 || f.Data != elf.ELFDATA2LSB || f.Section(".go.buildinfo") == nil {
		return nil, ErrUnsupported
	}
	p := &program{rodata: f.Section(".rodata"), headers: map[uint64]uint64{}}
	if !readable(p.rodata) {
		return nil, ErrUnsupported
	}
	for _, name := range []string{".rodata", ".data", ".data.rel.ro"} {
		if err := eachChunk(f.Section(name), p.findHeaders); err != nil {
			return nil, err
		}
	}
	if decode := decoders[f.Machine]; decode != nil {
		if err := eachChunk(f.Section(".text"), func(code []byte, address uint64) { decode(code, address, p.addInstruction) }); err != nil {
			return nil, err
		}
	}
	return p.uses()
}

func readable(s *elf.Section) bool {
	return s != nil && s.Type == elf.SHT_PROGBITS && s.Flags&elf.SHF_COMPRESSED == 0 && s.Size <= maxDataSize
}

// eachChunk visits a section in parts, which overlap so that no header or instruction is cut in two.
func eachChunk(s *elf.Section, visit func(data []byte, address uint64)) error {
	const overlap = 8
	if !readable(s) {
		return nil
	}
	chunk := make([]byte, chunkSize+overlap)
	for offset := uint64(0); offset < s.Size; offset += chunkSize {
		n, err := s.ReadAt(chunk, int64(offset))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		visit(chunk[:n], s.Addr+offset)
	}
	return nil
}

type program struct {
	rodata *elf.Section
	// headers maps the address of each string header to that of its text.
	headers    map[uint64]uint64
	references []reference
	// bounds are the addresses at which a string begins or ends.
	bounds []uint64
}

// holds reports whether size bytes at address are read-only data.
func (p *program) holds(address, size uint64) bool {
	offset := address - p.rodata.Addr
	return address >= p.rodata.Addr && offset < p.rodata.Size && size <= p.rodata.Size-offset
}

// findHeaders takes each pointer to read-only data that a length follows for a string.
func (p *program) findHeaders(data []byte, address uint64) {
	for i := 0; i+16 <= len(data); i += 8 {
		target, size := binary.LittleEndian.Uint64(data[i:]), binary.LittleEndian.Uint64(data[i+8:])
		// A second pointer is not a length.
		if site := address + uint64(i); size > 0 && size < p.rodata.Addr && p.holds(target, size) {
			p.headers[site] = target
			p.references = append(p.references, reference{site: site, target: target})
			p.bounds = append(p.bounds, target, target+size)
		}
	}
}

// addInstruction records an instruction that takes the address target or, if loads is set, reads from it.
func (p *program) addInstruction(site, target uint64, loads bool) {
	if text, isHeader := p.headers[target]; isHeader {
		p.references = append(p.references, reference{site, text, true})
	} else if !loads && p.holds(target, 1) {
		p.references = append(p.references, reference{site, target, true})
		p.bounds = append(p.bounds, target)
	}
}

func (p *program) uses() ([]Use, error) {
	data, err := p.rodata.Data()
	if err != nil {
		return nil, ErrUnsupported // The file is cut short.
	}
	bounds := append(p.bounds, p.rodata.Addr+p.rodata.Size)
	slices.Sort(bounds)
	bounds = slices.Compact(bounds)
	slices.SortFunc(p.references, func(a, b reference) int { return cmp.Compare(a.site, b.site) })
	var uses []Use
	for _, r := range slices.Compact(p.references) {
		i, _ := slices.BinarySearch(bounds, r.target)
		if text := data[r.target-p.rodata.Addr : bounds[i+1]-p.rodata.Addr]; isText(text) {
			uses = append(uses, Use{Text: text, Site: r.site, InCode: r.inCode})
		}
	}
	return uses, nil
}

// isText tells most strings from type descriptors and other data.
func isText(data []byte) bool {
	return !slices.ContainsFunc(data[:min(len(data), 4)], func(c byte) bool { return c < '\t' })
}
