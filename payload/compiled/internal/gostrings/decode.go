package gostrings

import (
	"debug/elf"
	"encoding/binary"
)

// A decoder reports the instructions in code, which begins at address, that compute a fixed address or load from one.
type decoder func(code []byte, address uint64, found func(site, target uint64, loads bool))

var decoders = map[elf.Machine]decoder{elf.EM_X86_64: decodeAMD64, elf.EM_AARCH64: decodeARM64}

// decodeAMD64 finds LEAQ, MOVQ and MOVUPS relative to the instruction pointer: two bytes of prefix and opcode, the
// ModRM byte, and a 32-bit distance from the instruction's end.
func decodeAMD64(code []byte, address uint64, found func(site, target uint64, loads bool)) {
	const size = 7
	for i := 0; i+size <= len(code); i++ {
		if code[i+2]&0xc7 != 0x05 {
			continue
		}
		wide := code[i]&0xfb == 0x48
		lea, load := wide && code[i+1] == 0x8d, wide && code[i+1] == 0x8b || code[i] == 0x0f && code[i+1] == 0x10
		if site := address + uint64(i); lea || load {
			found(site, site+size+uint64(int32(binary.LittleEndian.Uint32(code[i+3:]))), load)
		}
	}
}

// decodeARM64 finds ADRP, which gives a 4 KiB page, followed by an ADD or a 64-bit LDR with the offset in that page.
func decodeARM64(code []byte, address uint64, found func(site, target uint64, loads bool)) {
	for i := 0; i+8 <= len(code); i += 4 {
		first, second := binary.LittleEndian.Uint32(code[i:]), binary.LittleEndian.Uint32(code[i+4:])
		if first&0x9f000000 != 0x90000000 || first&0x1f != second>>5&0x1f {
			continue
		}
		site := address + uint64(i)
		pages := int32((first>>5&0x7ffff<<2|first>>29&3)<<11) >> 11 // 21 bits, signed
		page, offset := site&^0xfff+uint64(pages)<<12, uint64(second>>10&0xfff)
		switch second & 0xffc00000 {
		case 0x91000000:
			found(site, page+offset, false)
		case 0xf9400000:
			found(site, page+offset*8, true)
		}
	}
}
