package management

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
)

func (api API) getQueue(r *request) (response, error) {
	name, err := unescape(r.name)
	if err != nil {
		return response{}, err
	}
	info, err := api.session.DeclareQueue(broker.QueueDeclaration{Name: name, Passive: true})
	if err != nil {
		return response{}, err
	}
	return api.describe(info), nil
}

func (api API) declareQueue(r *request) (response, error) {
	d := broker.QueueDeclaration{Durable: true}
	body := fields{flags: map[string]*bool{"durable": &d.Durable, "exclusive": &d.Exclusive, "auto_delete": &d.AutoDelete}, arguments: &d.Arguments}
	var err error
	d.Name, err = unescape(r.name)
	if err = cmp.Or(err, body.read(r.body)); err != nil {
		return response{}, err
	}
	if d.Name == "" {
		return response{}, errors.New("declare queue with empty name not allowed")
	}
	info, err := api.session.DeclareQueue(d)
	if err != nil {
		return response{}, err
	}
	return api.describe(info), nil
}

// describe makes do with the counts for a direct reply-to address, or a queue that has just been deleted.
func (api API) describe(info broker.QueueInfo) response {
	declared, _ := api.topology.Queue(info.Name)
	declared = cmp.Or(declared, &meta.Queue{Type: policy.Classic})
	leader, holders, _ := api.topology.Whereabouts(info.Name)
	text, flag := amqptype.String, amqptype.Bool
	replicas := make([]amqptype.Value, len(holders))
	for i, node := range holders {
		replicas[i] = text(node)
	}
	described := response{http.StatusOK, amqptype.Map(
		text("name"), text(info.Name), text("vhost"), text(declared.VHost), text("type"), text(declared.Type),
		text("message_count"), amqptype.Ulong(uint64(info.Messages)), text("consumer_count"), amqptype.Uint(uint32(info.Consumers)),
		text("durable"), flag(declared.Durable), text("auto_delete"), flag(declared.AutoDelete), text("exclusive"), flag(declared.Owner != ""),
		text("arguments"), declared.Arguments.AMQP10(text), text("leader"), text(leader), text("replicas"), amqptype.Array(amqptype.KindString, replicas...),
	)}
	if info.Created {
		described.status = http.StatusCreated
	}
	return described
}

func counted(messages int, err error) (response, error) {
	return response{http.StatusOK, amqptype.Map(amqptype.String("message_count"), amqptype.Ulong(uint64(messages)))}, err
}

func (api API) deleteQueue(r *request) (response, error) {
	name, err := unescape(r.name)
	if err != nil {
		return response{}, err
	}
	return counted(api.session.DeleteQueue(broker.QueueDeletion{Name: name}))
}

func (api API) purgeQueue(r *request) (response, error) {
	name, err := unescape(r.name)
	if err != nil {
		return response{}, err
	}
	return counted(api.session.Purge(name))
}
