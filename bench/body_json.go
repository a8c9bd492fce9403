package bench

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
)

// A JSON body is an order event: the stamp, as many fields and line items as
// fit, and a note that pads it to size.
const (
	jsonStamp    = `{"id":"0000000000000000","sent":"0000000000000000"`
	jsonIDAt     = len(`{"id":"`)
	jsonSentAt   = len(jsonStamp) - len(`0000000000000000"`)
	jsonNote     = `,"note":"`
	jsonEnd      = `"}`
	minJSONBytes = len(jsonStamp) + len(jsonNote) + len(jsonEnd)
)

var (
	orderEvents = strings.Fields("created paid packed shipped delivered cancelled refunded")
	givenNames  = strings.Fields("ada bruno chen dara elif farid greta hugo ines jonas kofi lena mateo noor olga priya")
	familyNames = strings.Fields("abara berg costa dubois eriksen fischer garcia haddad ito jansen kowalski larsen moreau novak okafor petrov")
	countries   = strings.Fields("US GB DE FR NL SE PL ES BR JP IN CA")
	materials   = strings.Fields("oak steel linen wool ceramic glass copper bamboo leather cotton walnut marble")
	products    = strings.Fields("lamp chair kettle blanket vase shelf mirror basket teapot stool rug clock tray bowl")
	noteWords   = strings.Fields("please leave the parcel with a neighbour or at reception and ring twice before noon gift wrap thanks")
)

func appendJSONStamp(dst []byte, s stamp) []byte {
	start := len(dst)
	dst = append(dst, jsonStamp...)
	var word [8]byte
	hex.Encode(dst[start+jsonIDAt:], binary.BigEndian.AppendUint64(word[:0], s.id()))
	hex.Encode(dst[start+jsonSentAt:], binary.BigEndian.AppendUint64(word[:0], uint64(s.sentMicros)))
	return dst
}

func parseJSONStamp(body []byte) (s stamp, intact bool) {
	var id, sent [8]byte
	// A bad digit shows below, as a stamp that does not encode the same again.
	_, _ = hex.Decode(id[:], body[jsonIDAt:jsonIDAt+16])
	_, _ = hex.Decode(sent[:], body[jsonSentAt:jsonSentAt+16])
	s = stampOf(binary.BigEndian.Uint64(id[:]), binary.BigEndian.Uint64(sent[:]))
	var again [len(jsonStamp)]byte
	return s, string(appendJSONStamp(again[:0], s)) == string(body[:len(jsonStamp)])
}

// fillWithJSON fills pool with endings, of fillerBytes each, for stamped bodies.
func fillWithJSON(pool []byte, fillerBytes int, random *rand.Rand) {
	var filler []byte
	for ; len(pool) > 0; pool = pool[copy(pool, filler):] {
		filler = appendOrder(filler[:0], fillerBytes-len(jsonNote)-len(jsonEnd), random)
		filler = append(filler, jsonNote...)
		for len(filler) < fillerBytes {
			filler = append(append(filler, pick(random, noteWords)...), ' ')
		}
		filler = append(filler[:fillerBytes-len(jsonEnd)], jsonEnd...)
	}
}

// appendOrder appends fields for as long as dst stays within limit bytes.
func appendOrder(dst []byte, limit int, random *rand.Rand) []byte {
	given, family := pick(random, givenNames), pick(random, familyNames)
	for _, field := range []string{
		fmt.Sprintf(`,"event":"order.%s"`, pick(random, orderEvents)),
		fmt.Sprintf(`,"trace_id":"%016x%016x"`, random.Uint64(), random.Uint64()),
		fmt.Sprintf(`,"customer":{"id":%d,"name":"%s %s","email":"%[2]s.%[3]s@example.com","country":"%s"}`,
			random.IntN(10_000_000), given, family, pick(random, countries)),
	} {
		if len(dst)+len(field) <= limit {
			dst = append(dst, field...)
		}
	}
	closing := ""
	for opening := `,"items":[`; ; opening, closing = ",", "]" {
		longer := fmt.Appendf(dst, `%s{"sku":"SKU-%06d","name":"%s %s","quantity":%d,"unit_price":%d.%02d,"in_stock":%t}`,
			opening, random.IntN(1_000_000), pick(random, materials), pick(random, products),
			1+random.IntN(5), random.IntN(300), random.IntN(100), random.IntN(10) > 0)
		if len(longer) >= limit {
			return append(dst, closing...)
		}
		dst = longer
	}
}

func pick(random *rand.Rand, words []string) string { return words[random.IntN(len(words))] }
