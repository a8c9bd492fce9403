package auth

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func TestAServerTakesARightAwayOnlyBySayingSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		allows, failure, asked := true, error(nil), 0
		g := Asked(nil, func(Question) (bool, error) {
			asked++
			return allows, failure
		}, slog.New(slog.DiscardHandler))
		expect := func(want bool, wantAsked int) {
			t.Helper()
			got := g.MayEnter("/")
			if synctest.Wait(); got != want || asked != wantAsked {
				t.Errorf("got %t after %d questions, want %t after %d", got, asked, want, wantAsked)
			}
		}
		expect(true, 1)
		expect(true, 1)
		allows, failure = false, errors.New("down")
		time.Sleep(answerTime)
		expect(true, 2)
		expect(true, 2)
		failure = nil
		time.Sleep(retryTime)
		expect(true, 3)
		expect(false, 3)
		allows = true
		time.Sleep(retryTime)
		expect(true, 4)
	})
}
