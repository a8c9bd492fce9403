// Package certname writes the names in a certificate as RabbitMQ does, so that
// its users of the EXTERNAL mechanism keep their names.
package certname

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
)

// Rule says which name in a certificate is its user's. The zero value takes the distinguished name.
type Rule struct {
	// From is distinguished_name, common_name or subject_alternative_name.
	From string
	// Type and Index choose among the alternative names. Type is dns, email, uri, ip or other_name.
	Type  string
	Index int
}

// Name returns the user's name, which is empty if the certificate has none.
func (r Rule) Name(certificate *x509.Certificate) string {
	switch r.From {
	case "common_name":
		return commonNames(certificate.Subject)
	case "subject_alternative_name":
		if names := alternativeNames(certificate, r.Type); r.Index < len(names) {
			return names[r.Index]
		}
		return ""
	}
	return Distinguished(certificate.RawSubject)
}

// labels are by object identifier. RabbitMQ writes any other attribute, even a street, by its number.
var labels = map[string]string{
	"2.5.4.3": "CN", "2.5.4.4": "SN", "2.5.4.5": "SERIALNUMBER", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST",
	"2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.12": "TITLE", "2.5.4.42": "GIVENNAME", "2.5.4.43": "INITIALS",
	"2.5.4.44": "GENERATIONQUALIFIER", "2.5.4.65": "PSEUDONYM", "1.2.840.113549.1.9.1": "EMAILADDRESS",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// Distinguished writes an encoded subject or issuer, last part first. It is empty if a value is not text.
func Distinguished(encoded []byte) string {
	var sequence pkix.RDNSequence
	if _, err := asn1.Unmarshal(encoded, &sequence); err != nil {
		return ""
	}
	var parts []string
	for _, set := range slices.Backward(sequence) {
		var attributes []string
		for _, attribute := range set {
			value, isText := attribute.Value.(string)
			if !isText {
				return ""
			}
			id := attribute.Type.String()
			attributes = append(attributes, cmp.Or(labels[id], id)+"="+escape(value))
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ",")
}

func escape(value string) string {
	var out strings.Builder
	for i := range len(value) {
		switch b := value[i]; {
		case strings.IndexByte(`"+,;<>\`, b) >= 0, b == '#' && i == 0, b == ' ' && (i == 0 || i == len(value)-1):
			out.WriteByte('\\')
			out.WriteByte(b)
		case b < ' ' || b >= '~':
			fmt.Fprintf(&out, `\%02X`, b)
		default:
			out.WriteByte(b)
		}
	}
	return out.String()
}

// commonNames joins them all, so that a certificate with several passes for none of them alone.
func commonNames(subject pkix.Name) string {
	var names []string
	for _, attribute := range subject.Names {
		if labels[attribute.Type.String()] == "CN" {
			names = append(names, fmt.Sprint(attribute.Value))
		}
	}
	return strings.Join(names, ",")
}

var (
	alternativeNamesID = asn1.ObjectIdentifier{2, 5, 29, 17}
	// nameTags are those of RFC 5280's GeneralName.
	nameTags = map[string]int{"other_name": 0, "email": 1, "dns": 2, "uri": 6, "ip": 7}
)

// alternativeNames returns those of one type as they are encoded, which for an IP address is 4 or 16 bytes.
func alternativeNames(certificate *x509.Certificate, nameType string) (names []string) {
	var all []asn1.RawValue
	for _, extension := range certificate.Extensions {
		if extension.Id.Equal(alternativeNamesID) {
			_, _ = asn1.Unmarshal(extension.Value, &all) // What cannot be read has no names.
		}
	}
	for _, name := range all {
		switch {
		case name.Class != asn1.ClassContextSpecific || name.Tag != nameTags[nameType]:
		case nameType == "other_name":
			names = append(names, otherName(name))
		default:
			names = append(names, string(name.Bytes))
		}
	}
	return names
}

func otherName(encoded asn1.RawValue) string {
	var name struct {
		Type  asn1.ObjectIdentifier
		Value string `asn1:"explicit,tag:0"`
	}
	if _, err := asn1.UnmarshalWithParams(encoded.FullBytes, &name, "tag:0"); err != nil {
		return ""
	}
	return name.Value
}
