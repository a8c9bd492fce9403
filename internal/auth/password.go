package auth

import (
	"cmp"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"

	"github.com/warrenmq/warren/internal/meta"
)

// RabbitMQ's names for its default password hash, and for the only one that it had before 3.6.
const (
	DefaultHashing = "rabbit_password_hashing_sha256"
	MD5Hashing     = "rabbit_password_hashing_md5"
)

const saltBytes = 4

var hashings = map[string]func() hash.Hash{
	DefaultHashing:                   sha256.New,
	"rabbit_password_hashing_sha512": sha512.New,
	MD5Hashing:                       md5.New, // Only so that old exports still log in.
}

func saltedHash(newHash func() hash.Hash, salt []byte, password string) []byte {
	digest := newHash()
	digest.Write(salt)
	digest.Write([]byte(password))
	return digest.Sum(salt[:len(salt):len(salt)])
}

// HashPassword returns a new hash in RabbitMQ's format.
func HashPassword(algorithm, password string) (string, error) {
	newHash, err := hashing(algorithm)
	if err != nil {
		return "", err
	}
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // It never fails.
	return base64.StdEncoding.EncodeToString(saltedHash(newHash, salt, password)), nil
}

func hashing(algorithm string) (func() hash.Hash, error) {
	if newHash := hashings[cmp.Or(algorithm, DefaultHashing)]; newHash != nil {
		return newHash, nil
	}
	return nil, fmt.Errorf("unknown hashing algorithm %q", algorithm)
}

func checkHash(u *meta.User) error {
	if _, err := base64.StdEncoding.DecodeString(u.PasswordHash); err != nil {
		return errors.New("the password hash is not base64")
	}
	_, err := hashing(u.HashingAlgorithm)
	return err
}

// HashIsUsable reports whether a user's hash, if they have one, has the length that its algorithm gives.
func HashIsUsable(u *meta.User) bool {
	stored, _ := base64.StdEncoding.DecodeString(u.PasswordHash) // What is not base64 is refused when it is defined.
	if len(stored) == 0 {
		return true
	}
	newHash, err := hashing(u.HashingAlgorithm)
	return err == nil && len(stored) == saltBytes+newHash().Size()
}

// passwordMatches does the same work whether or not the user has a password.
func passwordMatches(u *meta.User, password string) bool {
	stored, decodeErr := base64.StdEncoding.DecodeString(u.PasswordHash)
	newHash, err := hashing(u.HashingAlgorithm)
	if err != nil {
		return false
	}
	salt := make([]byte, saltBytes)
	copy(salt, stored)
	same := subtle.ConstantTimeCompare(stored, saltedHash(newHash, salt, password)) == 1
	return same && decodeErr == nil && password != ""
}
