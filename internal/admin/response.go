package admin

import (
	"encoding/json"
	"net/http"
	"strconv"
)

// response writes the answer to one request. Its methods return an error so that a route can end with one of them.
type response struct{ writer http.ResponseWriter }

// reply answers with a body in JSON.
func reply[T any](r response, status int, body T) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return r.send(status, encoded)
}

func (r response) send(status int, encoded []byte) error {
	r.writer.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	r.writer.Header().Set("Content-Type", "application/json")
	r.writer.WriteHeader(status)
	_, _ = r.writer.Write(encoded) // A client that has gone cannot be told.
	return nil
}

func (r response) noContent() error {
	r.writer.WriteHeader(http.StatusNoContent)
	return nil
}

// answerPut answers a change that has not failed with 201 if it created something, and otherwise with 204.
func (r response) answerPut(created bool, err error) error {
	if err != nil {
		return err
	}
	if !created {
		return r.noContent()
	}
	r.writer.WriteHeader(http.StatusCreated)
	return nil
}
