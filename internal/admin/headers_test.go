package admin

import (
	"encoding/json"
	"math"
	"net/http"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
)

func TestHeadersComeBackFromJSONAsTheyWere(t *testing.T) {
	original := definitions.Table{
		{Name: "z", Value: message.Fixed(message.KindUint8, 200)}, {Name: "nan", Value: message.Float64(math.NaN())},
		{Name: "a", Value: message.Array(message.Timestamp(math.MaxUint64), message.Nested(message.Table{{Name: "b", Value: message.Bytes([]byte{0xff})}}))},
		{Name: "z", Value: message.Fixed(message.KindUint8, 200)},
	}
	encoded, err := json.Marshal(Properties{Headers: &original})
	must(t, err)
	var edited Properties
	must(t, json.Unmarshal(encoded, &edited))
	edited.keepUnedited(Properties{Headers: &original})
	if got, want := message.Nested(message.Table(*edited.Headers)), message.Nested(message.Table(original)); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAHeaderMustFitItsType(t *testing.T) {
	a := newAPI(t, broker.Options{})
	a.furnish("/", "")
	for headers, status := range map[string]int{
		`255}}, "header_types": {"h": "unsignedbyte"`: http.StatusOK, `256}}, "header_types": {"h": "unsignedbyte"`: http.StatusBadRequest,
		`-128}}, "header_types": {"h": "byte"`: http.StatusOK, `-1}}, "header_types": {"h": "timestamp"`: http.StatusBadRequest,
		`9007199254740993}}, "header_types": {"h": "double"`: http.StatusBadRequest, `1.5}}, "header_types": {"h": "long"`: http.StatusBadRequest,
		`1}}, "header_types": {"h": "table"`: http.StatusBadRequest, `1}}, "header_types": {"h": "nonsense"`: http.StatusBadRequest,
	} {
		body := `{"routing_key": "", "payload": "", "payload_encoding": "string", "properties": {"headers": {"h": ` + headers + `}}`
		a.expect(request("administrator", "POST exchanges/%2F/amq.direct/publish", body), status, "")
	}
}
