package holder

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
)

// trustFor returns both ends of a connection between the pods of one attempt. Each derives the same key from the
// token, and accepts only a peer that proves to have it, also at an address that was a lost pod's.
func trustFor(token string) (*tls.Config, error) {
	seed, err := hkdf.Key(sha256.New, []byte(token), nil, "flyte-elastic snapshots", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key, blank := ed25519.NewKeyFromSeed(seed), &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, key.Public(), key)
	hasTheKey := func(peer tls.ConnectionState) error {
		if len(peer.PeerCertificates) == 0 || !key.Public().(ed25519.PublicKey).Equal(peer.PeerCertificates[0].PublicKey) {
			return errors.New("the peer is not of this attempt")
		}
		return nil
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		InsecureSkipVerify: true, VerifyConnection: hasTheKey, //nolint:gosec // the key is checked, in place of a name and an issuer
	}, err
}
