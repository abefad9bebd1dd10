package io.reliableamqp.benchmarks.speed

import io.reliableamqp.ReliableListener
import java.util.concurrent.CompletionStage
import kotlinx.coroutines.future.await

/** A `suspend` handler. It is compiled before the Java classes, so it names none of them. */
class Suspending(private val work: (ByteArray) -> CompletionStage<*>) {
    @ReliableListener(queue = "bench.0")
    suspend fun on(body: ByteArray) {
        work(body).await()
    }
}
