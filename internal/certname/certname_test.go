package certname

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"testing"
)

func encode(t *testing.T, value any, parameters string) []byte {
	encoded, err := asn1.MarshalWithParams(value, parameters)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// RabbitMQ 4.2.5 wrote each of these parts for a certificate that had it.
func TestDistinguishedNames(t *testing.T) {
	attribute := func(last int, value string) pkix.AttributeTypeAndValue {
		return pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier{2, 5, 4, last}, Value: value}
	}
	subject := pkix.RDNSequence{
		{attribute(7, "Köln")}, {attribute(9, "Main 1")}, {attribute(17, "123")}, {attribute(10, `A, B + "C"~=;`)},
		{attribute(11, "#x "), attribute(11, "y")}, {attribute(12, "t")}, {attribute(42, "g")}, {attribute(4, "s")}, {attribute(5, "12")},
	}
	const want = `SERIALNUMBER=12,SN=s,GIVENNAME=g,TITLE=t,OU=y+OU=\#x\ ,O=A\, B \+ \"C\"\7E=\;,2.5.4.17=123,2.5.4.9=Main 1,L=K\C3\B6ln`
	if got := Distinguished(encode(t, subject, "")); got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}

func TestAlternativeNames(t *testing.T) {
	principal := struct {
		Type  asn1.ObjectIdentifier
		Value string `asn1:"explicit,tag:0,utf8"`
	}{asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 311, 20, 2, 3}, "app@corp"}
	names := []asn1.RawValue{
		{Class: asn1.ClassContextSpecific, Tag: 6, Bytes: []byte("SPIFFE://a/b")},
		{FullBytes: encode(t, principal, "tag:0")},
	}
	certificate := &x509.Certificate{Extensions: []pkix.Extension{{Id: alternativeNamesID, Value: encode(t, names, "")}}}
	const from = "subject_alternative_name"
	for rule, want := range map[Rule]string{
		{from, "uri", 0}: "SPIFFE://a/b", {from, "other_name", 0}: "app@corp", {from, "uri", 1}: "", {from, "dns", 0}: "", {From: "common_name"}: "",
	} {
		if got := rule.Name(certificate); got != want {
			t.Errorf("%v: got %q, want %q", rule, got, want)
		}
	}
}
