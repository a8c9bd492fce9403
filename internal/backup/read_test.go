package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// FuzzFrames gives the reader frames that pass their checksums.
func FuzzFrames(f *testing.F) {
	key := appendKey(nil, meta.QueueKey("/", "q"))
	f.Add(key, key, appendMessage(nil, &message.Message{Body: []byte("m")}), field.AppendNumbers(nil, 1, 1, 0))
	f.Fuzz(func(t *testing.T, manifest, queue, messages, trailer []byte) {
		var plain bytes.Buffer
		for i, content := range [][]byte{manifest, []byte("{}"), queue, messages, trailer} {
			_ = writeFrame(&plain, byte(frameManifest+i), content)
		}
		stream := zstd.EncodeTo(binary.LittleEndian.AppendUint32([]byte(magic), version), plain.Bytes())
		summary, err := Verify(bytes.NewReader(stream))
		if _, named := errors.AsType[InvalidError](err); err != nil && !named || err == nil && summary.Queues != 1 {
			t.Fatalf("got %+v, %v", summary, err)
		}
	})
}
