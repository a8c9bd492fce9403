package config

import (
	"cmp"
	"crypto/tls"
	"slices"
	"strings"
)

// TLS is the settings of one protocol's TLS listeners. They are complete only if it has some.
type TLS struct {
	CertFile, KeyFile, CAFile string
	ClientAuth                tls.ClientAuthType
	// Depth is the most intermediate authorities that a client's chain may have.
	Depth                  int
	MinVersion, MaxVersion uint16
	// CipherSuites limits TLS 1.2, unless it is nil.
	CipherSuites []uint16

	verify            string
	requirePeer       bool
	versions, ciphers []string
}

// suites12 are the TLS 1.2 suites that Go holds secure, by OpenSSL's names.
var suites12 = map[string]uint16{
	"ECDHE-ECDSA-AES128-GCM-SHA256": tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
	"ECDHE-ECDSA-AES256-GCM-SHA384": tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
	"ECDHE-ECDSA-CHACHA20-POLY1305": tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
	"ECDHE-ECDSA-AES128-SHA":        tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA,
	"ECDHE-ECDSA-AES256-SHA":        tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA,
	"ECDHE-RSA-AES128-GCM-SHA256":   tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	"ECDHE-RSA-AES256-GCM-SHA384":   tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	"ECDHE-RSA-CHACHA20-POLY1305":   tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
	"ECDHE-RSA-AES128-SHA":          tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA,
	"ECDHE-RSA-AES256-SHA":          tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA,
}

// suites13 are the TLS 1.3 suites. Go offers them all or none.
var suites13 = []string{"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"}

func defaultTLS() TLS {
	return TLS{verify: "verify_none", Depth: 10, versions: []string{"tlsv1.3", "tlsv1.2"}}
}

func (l *loader) deriveTLS(prefix string, t *TLS) {
	t.KeyFile = cmp.Or(t.KeyFile, t.CertFile)
	if l.table.sourceOf(prefix+"fail_if_no_peer_cert") == fromDefault {
		t.requirePeer = t.verify == "verify_peer"
	}
	switch verifies := t.verify == "verify_peer"; {
	case t.CertFile == "":
		l.fail("a TLS listener needs %scertfile", prefix)
	case verifies && t.CAFile == "":
		l.fail("%sverify = verify_peer needs %[1]scacertfile", prefix)
	case t.requirePeer && !verifies:
		l.fail("%sfail_if_no_peer_cert = true needs %[1]sverify = verify_peer", prefix)
	case t.requirePeer:
		t.ClientAuth = tls.RequireAndVerifyClientCert
	case verifies:
		t.ClientAuth = tls.VerifyClientCertIfGiven
	}
	l.deriveVersions(prefix, t)
}

// deriveVersions may allow less than the settings do, but never more.
func (l *loader) deriveVersions(prefix string, t *TLS) {
	if slices.Contains(t.versions, "tlsv1.1") || slices.Contains(t.versions, "tlsv1") {
		l.warn(prefix + "versions: Warren offers nothing older than tlsv1.2")
	}
	allow12, allow13 := slices.Contains(t.versions, "tlsv1.2"), slices.Contains(t.versions, "tlsv1.3")
	if len(t.ciphers) > 0 {
		listed13 := l.deriveSuites(prefix, t)
		if allow13 && listed13 > 0 && listed13 < len(suites13) {
			l.fail("%sciphers: Warren cannot limit TLS 1.3 to some of its suites: list all of %s, or none", prefix, strings.Join(suites13, ", "))
		}
		allow12, allow13 = allow12 && len(t.CipherSuites) > 0, allow13 && listed13 > 0
	}
	t.MinVersion, t.MaxVersion = tls.VersionTLS12, tls.VersionTLS13
	switch {
	case !allow12 && !allow13:
		l.fail("%sversions and %[1]sciphers allow nothing that Warren offers: TLS 1.3, or TLS 1.2 with ECDHE", prefix)
	case !allow12:
		t.MinVersion = tls.VersionTLS13
	case !allow13:
		t.MaxVersion = tls.VersionTLS12
	}
}

// deriveSuites returns how many of TLS 1.3's suites are listed.
func (l *loader) deriveSuites(prefix string, t *TLS) (listed13 int) {
	var absent []string
	for _, name := range t.ciphers {
		if id, known := suites12[name]; known {
			t.CipherSuites = append(t.CipherSuites, id)
		} else if slices.Contains(suites13, name) {
			listed13++
		} else {
			absent = append(absent, name)
		}
	}
	if len(absent) > 0 {
		l.warn(prefix + "ciphers: Warren does not offer " + strings.Join(absent, ", "))
	}
	return listed13
}
