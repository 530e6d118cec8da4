// Threads, signals, fork and exit.
#include "check.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <sys/time.h>

static void *converse(void *unused)
{
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	for (int i = 0; i < 50; i++) {
		exchange(&client, &server);
		exchange(&server, &client);
	}
	return unused;
}

CHECK(threads_work_side_by_side)
{
	pthread_t threads[8];
	for (int i = 0; i < 8; i++)
		OK(pthread_create(&threads[i], NULL, converse, NULL));
	for (int i = 0; i < 8; i++)
		OK(pthread_join(threads[i], NULL));
}

static void converse_in_descendants(int generations)
{
	pid_t child = fork();
	if (!child) {
		converse(NULL);
		if (generations > 1)
			converse_in_descendants(generations - 1);
		exit(0);
	}
	await_exit(child, 0);
}

CHECK(fork_before_the_first_use)
{
	OK(ibv_fork_init());
	converse_in_descendants(1);
	converse(NULL);
}

CHECK(fork_after_use_gives_the_child_a_device_of_its_own)
{
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	converse_in_descendants(3);
	exchange(&client, &server);
}

CHECK(a_child_cannot_use_or_hold_the_parents_objects)
{
	struct end client = {0}, server = {0};
	struct rdma_cm_id *listener = listen_on(PORT);
	struct ibv_wc wc;
	int done[2], ready[2];
	connect_pair(&client, &server);
	OK(pipe(done) || pipe(ready));
	pid_t child = fork();
	if (!child) {
		WANT(try_post(&client, IBV_WR_SEND, 1, NULL) == EACCES && ibv_poll_cq(client.cq, 1, &wc) < 0);
		WANT(ibv_destroy_qp(client.qp) == EACCES);
		FAILS(rdma_disconnect(server.id), EACCES);
		WANT(write(ready[1], "", 1) == 1 && readable(done[0], -1));
		exit(0);
	}
	close(ready[1]);
	WANT(read(ready[0], &wc, 1) == 1);
	exchange(&client, &server);
	OK(rdma_destroy_id(listener));
	listen_on(PORT); // the child does not have the port
	WANT(write(done[1], "", 1) == 1);
	await_exit(child, 0);
}

static void *poll_for_ever(void *end)
{
	struct ibv_wc wc;
	while (!ibv_poll_cq(((struct end *)end)->cq, 1, &wc) || !wc.status) {
	}
	_exit(1); // it saw its connection end
}

CHECK(exit_with_objects_open_loses_nothing)
{
	struct rdma_cm_id *listener = listen_on(PORT);
	struct end e = {0};
	pid_t child = fork();
	if (!child) {
		pthread_t poller;
		resolve(&e, PORT);
		receive(&e, 0);
		OK(rdma_connect(e.id, NULL));
		expect_event(e.events, RDMA_CM_EVENT_ESTABLISHED);
		memset(e.memory, 'x', SIZE);
		post(&e, IBV_WR_SEND, SIZE, NULL);
		completion(&e, IBV_WC_SUCCESS);
		OK(pthread_create(&poller, NULL, poll_for_ever, &e));
		exit(7);
	}
	accept_next(&e, listener);
	WANT(completion(&e, IBV_WC_SUCCESS).byte_len == SIZE && e.memory[SIZE - 1] == 'x');
	expect_event(e.events, RDMA_CM_EVENT_DISCONNECTED);
	await_exit(child, 7);
}

static void *wait_for_completion(void *end)
{
	struct ibv_cq *cq;
	return (void *)(intptr_t)ibv_get_cq_event(((struct end *)end)->channel, &cq, &end);
}

static void *wait_for_cm(void *end)
{
	struct rdma_cm_event *event;
	return (void *)(intptr_t)rdma_get_cm_event(((struct end *)end)->events, &event);
}

static void *wait_for_async(void *end)
{
	struct ibv_async_event event;
	return (void *)(intptr_t)ibv_get_async_event(((struct end *)end)->context, &event);
}

static void *(*const waits[])(void *) = {wait_for_completion, wait_for_cm, wait_for_async};

CHECK(waiting_threads_can_be_cancelled)
{
	struct end client = {0}, server = {0};
	connect_pair(&client, &server);
	for (int i = 0; i < 3; i++) {
		pthread_t thread;
		void *result;
		OK(pthread_create(&thread, NULL, waits[i], &client));
		exchange(&client, &server);
		OK(pthread_cancel(thread) || pthread_join(thread, &result));
		WANT(result == PTHREAD_CANCELED);
	}
}

static atomic_int ticks;
static sigjmp_buf escape;

static void every(int microseconds, void (*handler)(int))
{
	OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler}, NULL));
	OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL));
}

static void tick_on_a_deep_stack(int number)
{
	volatile char deep[200 << 10];
	for (size_t i = 0; i < sizeof deep; i += 512)
		deep[i] = number;
	ticks++;
}

CHECK(signals_interrupt_waits_and_spare_calls)
{
	struct end client = {0}, server = {0};
	struct sigaction installed;
	connect_pair(&client, &server);
	every(1000, tick_on_a_deep_stack);
	OK(sigaction(SIGALRM, NULL, &installed));
	WANT(installed.sa_handler == tick_on_a_deep_stack && !(installed.sa_flags & SA_ONSTACK));
	for (int i = 0; i < 3; i++)
		WANT(waits[i](&client) && errno == EINTR);
	while (ticks < 100)
		exchange(&client, &server);
}

static void jump(int number) { siglongjmp(escape, number); }

CHECK(a_handler_may_jump_out_of_a_polling_loop)
{
	static struct end client, server;
	connect_pair(&client, &server);
	if (!sigsetjmp(escape, 1))
		every(1000, jump);
	else if (++ticks == 50)
		signal(SIGALRM, SIG_IGN);
	if (ticks < 50)
		poll_for_ever(&client);
	exchange(&client, &server);
}

CHECK(a_handler_may_exit)
{
	pid_t child = fork();
	if (!child) {
		struct end client = {0}, server = {0};
		connect_pair(&client, &server);
		every(10000, exit);
		poll_for_ever(&client);
	}
	await_exit(child, SIGALRM);
}

CHECK(signalfd_gets_what_the_program_blocks)
{
	sigset_t mask;
	struct signalfd_siginfo got;
	const int numbers[] = {SIGCHLD, SIGTERM, SIGURG, SIGPROF, SIGPIPE};
	sigemptyset(&mask);
	sigaddset(&mask, SIGCHLD); // this one before the device is opened, and the others after
	OK(sigprocmask(SIG_BLOCK, &mask, NULL));
	converse(NULL);
	for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
		sigaddset(&mask, numbers[i]);
		OK(i && sigprocmask(SIG_BLOCK, &mask, NULL));
		OK(kill(getpid(), numbers[i]));
		converse(NULL); // time for another thread to take it
		WANT(read(signalfd(-1, &mask, SFD_NONBLOCK), &got, sizeof got) > 0 && (int)got.ssi_signo == numbers[i]);
	}
}

CHECK(the_programs_own_faults_stay_its_own)
{
	int status;
	pid_t child = fork();
	if (!child) {
		open_device();
		OK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = jump, .sa_flags = SA_RESETHAND}, NULL));
		WANT(sigsetjmp(escape, 1) == 0 || ++ticks == 1);
		*(volatile int *)(intptr_t)ticks = 0;
	}
	WANT(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}
