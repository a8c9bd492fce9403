package message

import (
	"bytes"
	"strconv"
	"testing"
)

func TestStampedPropertiesDifferOnlyInTheOffset(t *testing.T) {
	old := AppendTable(nil, Table{{OffsetHeader, String("old")}, {"kept", Bool(true)}})
	var stamper OffsetStamper
	for _, given := range []Properties{
		{},
		{Flags: FlagContentType | FlagContentEncoding | FlagMessageID, ContentType: []byte("text/plain"), ContentEncoding: []byte("gzip"), MessageID: []byte("m")},
		{Flags: FlagContentEncoding | FlagHeaders, ContentEncoding: []byte("br"), Headers: old},
	} {
		for _, offset := range []int64{0, 1, 1 << 40} {
			edited := Message{Properties: given.Append(nil)}
			edited.EditHeaders(func(headers Table) Table { return headers.Without(OffsetHeader).With(OffsetHeader, Int64(offset)) })
			got, want := stamper.Stamp(given.Append(nil), uint64(offset)), edited.Properties
			if read, found := new(Message{Properties: got}).Offset(); !bytes.Equal(got, want) || !found || read != offset {
				t.Errorf("at offset %d: got %x, want %x", offset, got, want)
			}
		}
	}
}

func FuzzOffsetStamper(f *testing.F) {
	f.Add([]byte{0, 0})
	f.Add(new(Properties{Flags: FlagHeaders, Headers: AppendTable(nil, Table{{OffsetHeader, Int64(1)}, {OffsetHeader, Bool(true)}})}).Append(nil))
	f.Fuzz(func(t *testing.T, properties []byte) {
		got := new(OffsetStamper).Stamp(properties, 77)
		if offset, _ := new(Message{Properties: got}).Offset(); offset != 77 && new(Properties).Parse(properties) == nil {
			t.Fatalf("%x became %x", properties, got)
		}
	})
}

func TestAFilterIsExactThoughHashesCollide(t *testing.T) {
	labelled := func(value string) *Message {
		p := Properties{Flags: FlagHeaders, Headers: AppendTable(nil, Table{{filterHeader, String(value)}})}
		return &Message{Properties: p.Append(nil), FilterHash: filterHashIn(p.Headers)}
	}
	twin := "0"
	for i := 0; hashOfFilterValue(twin) != hashOfFilterValue("red"); i++ {
		twin = strconv.Itoa(i)
	}
	for _, unfiltered := range []bool{false, true} {
		m := Filter{Values: []string{"red", "blue"}, Unfiltered: unfiltered}.Compile()
		if !m.Matches(labelled("red")) || m.Matches(labelled(twin)) || m.Matches(labelled("")) || m.Matches(new(Message)) != unfiltered {
			t.Errorf("with Unfiltered %v, it picks the wrong messages", unfiltered)
		}
	}
}
