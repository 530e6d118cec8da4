// Connection management.
#include "check.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <sys/epoll.h>

CHECK(private_data_and_depths_cross)
{
	struct rdma_cm_id *listener = listen_on(PORT);
	struct end client = {0}, server = {0};
	char data[255];
	memset(data, 'q', sizeof data);
	resolve(&client, PORT);
	OK(rdma_connect(client.id, &(struct rdma_conn_param){data, sizeof data, .responder_resources = 3, .initiator_depth = 5}));

	struct rdma_cm_event *event = next_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	struct rdma_conn_param *got = &event->param.conn;
	WANT(event->listen_id == listener && got->private_data_len == sizeof data && !memcmp(got->private_data, data, sizeof data));
	WANT(got->responder_resources == 5 && got->initiator_depth == 3);
	WANT(rdma_get_dst_port(event->id) == rdma_get_src_port(client.id) && rdma_get_src_port(event->id) == htons(PORT));
	struct ibv_qp_init_attr attr = furnish(&server, event->id->verbs);
	OK(rdma_create_qp(event->id, server.pd, &attr));
	OK(rdma_accept(event->id, &(struct rdma_conn_param){"yes", 4, .responder_resources = 4, .initiator_depth = 2}));

	got = &next_event(client.events, RDMA_CM_EVENT_ESTABLISHED)->param.conn;
	WANT(got->private_data_len == 4 && !strcmp(got->private_data, "yes"));
	struct ibv_qp_attr now;
	OK(ibv_query_qp(client.qp, &now, IBV_QP_STATE | IBV_QP_MAX_QP_RD_ATOMIC, &attr));
	WANT(now.qp_state == IBV_QPS_RTS && now.max_rd_atomic == 4);
}

CHECK(rejection_has_private_data)
{
	struct rdma_cm_id *listener = listen_on(PORT);
	struct end client = {0};
	resolve(&client, PORT);
	receive(&client, SIZE);
	OK(rdma_connect(client.id, NULL));
	OK(rdma_reject(next_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST)->id, "no", 3));
	struct rdma_cm_event *event = next_event(client.events, RDMA_CM_EVENT_REJECTED);
	WANT(event->status == -ECONNREFUSED && !strcmp(event->param.conn.private_data, "no"));
	completion(&client, IBV_WC_WR_FLUSH_ERR);
}

CHECK(nobody_listens)
{
	struct end client = {0};
	resolve(&client, PORT);
	OK(rdma_connect(client.id, NULL));
	WANT(next_event(client.events, RDMA_CM_EVENT_REJECTED)->status == -ECONNREFUSED);
}

// The check's network has only loopback.
CHECK(no_route)
{
	struct rdma_cm_id *id;
	struct sockaddr_in far = {AF_INET, htons(PORT), {inet_addr("192.0.2.1")}, {0}};
	OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	FAILS(rdma_bind_addr(id, (struct sockaddr *)&far), EADDRNOTAVAIL);
	FAILS(rdma_resolve_addr(id, NULL, (struct sockaddr *)&far, 1000), ENETUNREACH);
}

CHECK(disconnection_reaches_both_ends_and_flushes)
{
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	OK(rdma_disconnect(client.id));
	post(&client, IBV_WR_SEND, 0, NULL);
	completion(&client, IBV_WC_WR_FLUSH_ERR);
	expect_event(server.events, RDMA_CM_EVENT_DISCONNECTED);
	completion(&server, IBV_WC_WR_FLUSH_ERR);
	OK(rdma_disconnect(server.id));
	expect_event(client.events, RDMA_CM_EVENT_DISCONNECTED);
	WANT(!readable(client.events->fd, 0) && !readable(server.events->fd, 0));
}

CHECK(calls_out_of_order_fail)
{
	struct rdma_cm_id *id, *other = listen_on(PORT);
	OK(rdma_create_id(other->channel, &id, NULL, RDMA_PS_TCP));
	FAILS(rdma_bind_addr(id, loopback(PORT)), EADDRINUSE);
	OK(rdma_bind_addr(id, loopback(0)));
	WANT(rdma_get_src_port(id));
	FAILS(rdma_bind_addr(id, loopback(0)), EINVAL);
	FAILS(rdma_resolve_route(id, 1000), EINVAL);
	FAILS(rdma_reject(id, NULL, 0), EINVAL);
	OK(rdma_create_id(other->channel, &other, NULL, RDMA_PS_TCP));
	FAILS(rdma_bind_addr(other, rdma_get_local_addr(id)), EADDRINUSE);
}

CHECK(both_families_share_a_port)
{
	struct rdma_cm_id *six;
	int on = 1;
	uint8_t tos = 0x10;
	listen_on(PORT);
	OK(rdma_create_id(NULL, &six, NULL, RDMA_PS_TCP));
	OK(rdma_set_option(six, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &on, sizeof on));
	OK(rdma_set_option(six, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof tos));
	FAILS(rdma_set_option(six, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &on, sizeof on), EINVAL);
	FAILS(rdma_set_option(six, RDMA_OPTION_ID, 99, &on, sizeof on), ENOSYS);
	OK(rdma_bind_addr(six, (struct sockaddr *)&(struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(PORT)}));
	WANT(!six->verbs);
	OK(rdma_listen(six, 1));
}

CHECK(identifiers_have_the_listed_context)
{
	int count;
	struct ibv_context **contexts = WANT(rdma_get_devices(&count));
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	WANT(count == 1 && client.id->verbs == contexts[0] && server.id->verbs == contexts[0] && client.id->port_num == 1);
}

CHECK(channels_work_with_epoll_and_migration)
{
	struct rdma_event_channel *first = rdma_create_event_channel(), *second = rdma_create_event_channel();
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	struct epoll_event ready = {.events = EPOLLIN | EPOLLET};
	int epoll = epoll_create1(0);
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, first->fd, &ready));
	OK(fcntl(first->fd, F_SETFL, O_NONBLOCK));
	FAILS(rdma_get_cm_event(first, &event), EAGAIN);
	OK(rdma_create_id(first, &id, NULL, RDMA_PS_TCP));
	OK(rdma_resolve_addr(id, NULL, loopback(PORT), 1000));
	WANT(epoll_wait(epoll, &ready, 1, -1) == 1);

	OK(rdma_migrate_id(id, second));
	WANT(!readable(first->fd, 0));
	expect_event(second, RDMA_CM_EVENT_ADDR_RESOLVED);
	OK(rdma_resolve_route(id, 1000));
	WANT(readable(second->fd, -1));
	OK(rdma_destroy_id(id));
	WANT(!readable(second->fd, 0));
}

CHECK(a_destroyed_listener_drops_its_requests)
{
	struct rdma_cm_id *listener = listen_on(PORT);
	struct rdma_event_channel *events = listener->channel;
	struct end client = {0};
	resolve(&client, PORT);
	OK(rdma_connect(client.id, NULL));
	WANT(readable(events->fd, -1));
	OK(rdma_destroy_id(listener));
	WANT(!readable(events->fd, 0));
	expect_event(client.events, RDMA_CM_EVENT_REJECTED);
}

static struct rdma_cm_id *endpoint(int flags)
{
	struct rdma_addrinfo *address, hints = {.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
	struct ibv_qp_init_attr attr = {.cap = {1, 1, 1, 1, 8}, .sq_sig_all = 1};
	struct rdma_cm_id *id;
	OK(rdma_getaddrinfo("::1", "7471", &hints, &address));
	OK(rdma_create_ep(&id, address, NULL, &attr));
	return id;
}

static void *call(void *unused)
{
	struct rdma_cm_id *id = endpoint(0);
	OK(rdma_connect(id, NULL));
	OK(rdma_post_send(id, NULL, "hello", 6, NULL, IBV_SEND_INLINE));
	OK(rdma_disconnect(id));
	rdma_destroy_ep(id);
	return unused;
}

CHECK(synchronous_endpoints_over_ipv6)
{
	struct rdma_cm_id *id, *listener = endpoint(RAI_PASSIVE);
	char text[8];
	struct ibv_wc wc;
	pthread_t caller;
	OK(rdma_listen(listener, 1));
	OK(pthread_create(&caller, NULL, call, NULL));
	OK(rdma_get_request(listener, &id));
	OK(rdma_post_recv(id, NULL, text, sizeof text, WANT(rdma_reg_msgs(id, text, sizeof text))));
	OK(rdma_accept(id, NULL));
	WANT(rdma_get_recv_comp(id, &wc) == 1 && !wc.status && !strcmp(text, "hello"));
	OK(pthread_join(caller, NULL));
}

// The check has a network of its own, so the count is of its own connections.
static int refusals(void)
{
	FILE *counters = WANT(fopen("/proc/net/snmp", "r"));
	char line[1024];
	int count = 0;
	while (fgets(line, sizeof line, counters))
		sscanf(line, "Tcp: %*d %*d %*d %*d %*d %*d %d", &count);
	fclose(counters);
	return count;
}

// The test gives this one --listen-wait.
CHECK(a_server_may_be_late_to_listen)
{
	struct end client = {0}, server = {0};
	resolve(&client, PORT);
	OK(rdma_connect(client.id, NULL));
	while (!refusals())
		WANT(!readable(client.events->fd, 1));
	accept_next(&server, listen_on(PORT));
	expect_event(client.events, RDMA_CM_EVENT_ESTABLISHED);
}

// The test gives this one a --listen-wait of 0.
CHECK(a_refusal_can_be_final)
{
	nobody_listens();
	WANT(refusals() == 1);
}

CHECK(the_last_server_gets_longer_to_listen_again)
{
	struct end client = {0}, server = {0}, again = {0};
	connect_pair(&client, &server);
	resolve(&again, ntohs(rdma_get_dst_port(client.id)));
	struct timespec start, end;
	clock_gettime(CLOCK_MONOTONIC, &start);
	OK(rdma_connect(again.id, NULL));
	bool ended = readable(again.events->fd, 200);
	clock_gettime(CLOCK_MONOTONIC, &end);
	WANT(!ended || end.tv_sec - start.tv_sec >= 2);
}

CHECK(a_closed_channels_number_serves_a_file)
{
	for (int way = 0; way < 4; way++) {
		int fd = WANT(rdma_create_event_channel())->fd;
		pid_t child = fork();
		if (!child) {
			int file = open("/dev/null", O_WRONLY);
			if (way == 0)
				closefrom(fd);
			else if (way == 1)
				OK(close_range(fd, fd, 0));
			else
				WANT((way == 2 ? dup2(file, fd) : dup3(file, fd, 0)) == fd);
			while (fcntl(fd, F_GETFD) < 0)
				WANT(open("/dev/null", O_WRONLY) >= 0);
			_exit(write(fd, "log", 3) != 3);
		}
		await_exit(child, 0);
	}
}
