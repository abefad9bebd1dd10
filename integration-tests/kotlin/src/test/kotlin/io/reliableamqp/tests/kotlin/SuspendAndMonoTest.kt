package io.reliableamqp.tests.kotlin

import io.reliableamqp.DeliveryAttempt
import io.reliableamqp.ListenerInterceptor
import io.reliableamqp.ReliableHandler
import io.reliableamqp.ReliableListener
import io.reliableamqp.ReliablePublisher
import io.reliableamqp.test.RabbitNode
import io.reliableamqp.tests.support.App
import io.reliableamqp.tests.support.Conditions.eventually
import io.reliableamqp.tests.support.Conditions.steadily
import io.reliableamqp.tests.support.Wire
import java.io.IOException
import java.time.Duration
import java.util.concurrent.CompletableFuture
import java.util.concurrent.CopyOnWriteArrayList
import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.Job
import kotlinx.coroutines.awaitCancellation
import kotlinx.coroutines.delay
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.flowOf
import kotlinx.coroutines.withContext
import org.aopalliance.intercept.MethodInterceptor
import org.assertj.core.api.Assertions.assertThat
import org.assertj.core.api.Assertions.assertThatThrownBy
import org.junit.jupiter.api.AfterAll
import org.junit.jupiter.api.Test
import org.junit.jupiter.api.TestInstance
import org.springframework.aop.framework.ProxyFactory
import org.springframework.beans.factory.annotation.Autowired
import org.springframework.messaging.handler.annotation.Header
import reactor.core.publisher.Flux
import reactor.core.publisher.Mono

@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class SuspendAndMonoTest {

    @ReliableListener(queue = "ways", concurrency = 20)
    class Ways {
        val cancelled = CopyOnWriteArrayList<String>()

        @ReliableHandler(type = ["suspend"])
        private suspend fun suspending(how: String, @Header("amqp_type") type: String): String? {
            delay(1)
            return when (how) {
                "answers" -> "$type answer"
                "empty" -> null
                "fails" -> throw IOException()
                else -> try { awaitCancellation() } finally { cancelled.add(type) }
            }
        }

        @ReliableHandler(type = ["mono"])
        fun mono(how: String): Mono<String>? = when (how) {
            "answers" -> Mono.delay(Duration.ofMillis(1)).map { "mono answer" }
            "empty" -> Mono.empty()
            "fails" -> Mono.error(IOException())
            "null" -> null
            else -> Mono.never<String>().doOnCancel { cancelled.add("mono") }
        }

        @ReliableHandler(type = ["unit"])
        suspend fun unit(how: String) = delay(1)

        @ReliableHandler(type = ["any"])
        fun any(how: String): Any = when (how) {
            "answers" -> Mono.fromCallable { "any answer" }
            "nested" -> CompletableFuture.completedFuture(Mono.just("nested answer"))
            "unit" -> Mono.just(Unit)
            "flux" -> Flux.just("lost")
            "job" -> Job()
            else -> Mono.never<String>().doOnCancel { cancelled.add("any") }
        }
    }

    class Others {
        val gate = CompletableDeferred<Unit>()
        val runs = CopyOnWriteArrayList<String>()
        val lists = CopyOnWriteArrayList<Int>()

        @ReliableListener(queue = "bounded", concurrency = 30, prefetch = 40)
        suspend fun bounded(id: String) {
            runs.add(id)
            gate.await()
        }

        @ReliableListener(queue = "lists", batchSize = 10)
        suspend fun batch(items: List<Int>, attempt: DeliveryAttempt) {
            delay(1)
            check(attempt.number() == 1)
            lists.addAll(items)
        }

        @ReliableListener(queue = "transactional", transactional = true)
        fun hidden(id: String): Any = Mono.just(id)
    }

    class Careless {
        @Autowired
        lateinit var publisher: ReliablePublisher

        @ReliableListener(queue = "careless")
        suspend fun on(id: String) {
            delay(1)
            withContext(Dispatchers.IO) { publisher.publish("", "no such queue", id).let {} }
        }
    }

    data class Order(val id: String, val quantity: Int)

    open class Advised {
        private val handled = CopyOnWriteArrayList<Order>()

        open fun handled(): List<Order> = handled

        @ReliableListener(queue = "advised")
        open suspend fun on(order: Order, @Header("absent", required = false) absent: String?) {
            delay(1)
            handled.add(order)
        }
    }

    private val advised = ProxyFactory(Advised()).apply { addAdvice(MethodInterceptor { it.proceed() }) }.proxy as Advised
    private val node = RabbitNode.shared()
    private val wire = Wire(node)
    private val ways = Ways()
    private val others = Others()
    private val caught = CopyOnWriteArrayList<IOException>()
    private val app = App.on(node)
        .with("reliable-amqp.listener.max-attempts=1", "reliable-amqp.listeners.ways.ack-timeout=3s")
        // proceed() returns before the work fails, so catching hides nothing.
        .start(ways, others, advised, Careless(), ListenerInterceptor { call ->
            try { call.proceed() } catch (e: IOException) { caught.add(e) }
        })

    @AfterAll
    fun close() {
        app.close()
        wire.close()
    }

    @Test
    fun aSendThatIsDroppedAfterASuspensionFailsTheAttempt() {
        wire.sendAll("careless", listOf("input"))

        assertThat(Wire.header(wire.take("careless.dlq"), "reliable-exception")).endsWith("UnroutableException")
    }

    @Test
    fun everyWayToEndSettlesTheMessageAndATimeoutCancels() {
        val replies = wire.queue("replies")
        mapOf(
            "suspend" to "answers empty fails never",
            "mono" to "answers empty fails null never",
            "unit" to "empty",
            "any" to "answers nested unit flux job never",
        ).forEach { (type, all) ->
            all.split(" ").forEach { wire.send("", "ways", Wire.withId("$type $it").type(type).replyTo(replies), it) }
        }

        assertThat(wire.take("ways.dlq", 8).map {
            "${it.properties.messageId}: ${Wire.header(it, "reliable-exception").substringAfterLast('.')}"
        }).containsExactlyInAnyOrder(
            "suspend fails: IOException",
            "suspend never: TimeoutException",
            "mono fails: IOException",
            "mono null: IllegalStateException",
            "mono never: TimeoutException",
            "any flux: AmqpRejectAndDontRequeueException",
            "any job: AmqpRejectAndDontRequeueException",
            "any never: TimeoutException",
        )
        assertThat(caught).isEmpty()
        eventually { assertThat(ways.cancelled).containsExactlyInAnyOrder("suspend", "mono", "any") }
        assertThat(wire.drain(replies).map(Wire::text))
            .containsExactlyInAnyOrder("suspend answer", "mono answer", "any answer", "nested answer")
        assertThat(wire.depth("ways.dlq")).isZero()
    }

    @Test
    fun concurrencyBoundsTheUnfinishedCoroutines() {
        wire.sendAll("bounded", Wire.ids(40))

        steadily(Duration.ofMillis(200)) { assertThat(others.runs).hasSize(30) }
        others.gate.complete(Unit)
        eventually { assertThat(others.runs).hasSize(40) }
    }

    @Test
    fun aSuspendFunctionTakesABatch() {
        wire.sendAll("lists", Wire.ids(3))

        eventually { assertThat(others.lists).containsExactly(0, 1, 2) }
    }

    @Test
    fun aSuspendFunctionOfAProxiedBeanTakesADataClass() {
        wire.send("", "advised", Wire.withId("m"), """{"id":"a","quantity":2}""")

        eventually { assertThat(advised.handled()).containsExactly(Order("a", 2)) }
    }

    class Suspending {
        @ReliableListener(queue = "refused", transactional = true)
        suspend fun on(id: String) = delay(1)
    }

    class Flowing {
        @ReliableListener(queue = "refused")
        suspend fun on(id: String): Flow<String> = flowOf(id)
    }

    @Test
    fun workOutsideTheTransactionAndStreamsAreRefused() {
        assertThatThrownBy { App.on(node).start(Suspending()).close() }
            .hasStackTraceContaining("transactional with a suspend function")
        assertThatThrownBy { App.on(node).start(Flowing()).close() }
            .hasStackTraceContaining("returns Flow")

        wire.sendAll("transactional", listOf("a"))
        assertThat(Wire.header(wire.take("transactional.dlq"), "reliable-error")).contains("outside the transaction")
    }
}
