package io.reliableamqp.tests.kotlin

import io.reliableamqp.ReliableListener
import io.reliableamqp.ReliablePublisher
import io.reliableamqp.test.ReliableAmqpTest
import io.reliableamqp.test.Traffic
import kotlinx.coroutines.delay
import kotlinx.coroutines.future.await
import org.assertj.core.api.Assertions.assertThat
import org.junit.jupiter.api.Tag
import org.junit.jupiter.api.Test
import org.springframework.amqp.rabbit.core.RabbitTemplate
import org.springframework.beans.factory.annotation.Autowired
import org.springframework.boot.test.context.SpringBootTest
import org.springframework.stereotype.Component
import org.springframework.test.annotation.DirtiesContext

data class Inquiry(val item: String, val count: Int)
data class Quote(val item: String, val cents: Int)

@Component
class Quotes(private val prices: Prices, private val publisher: ReliablePublisher) {
    @ReliableListener(queue = "inquiries", concurrency = 200)
    suspend fun on(inquiry: Inquiry) {
        val quote = Quote(inquiry.item, prices.of(inquiry.item) * inquiry.count)
        publisher.publish("sales", "quote.made", quote).await()
    }
}

class Prices {
    suspend fun of(item: String): Int {
        delay(1)
        return item.length
    }
}

/** The Kotlin recipe of docs/recipes.md. */
@Tag("slow")
@SpringBootTest(classes = [io.reliableamqp.tests.support.App.AutoConfigured::class, Quotes::class, Prices::class])
@ReliableAmqpTest
@DirtiesContext
class RecipeTest(@param:Autowired val rabbit: RabbitTemplate, @param:Autowired val traffic: Traffic) {
    @Test
    fun aSuspendingListenerReadsAndSendsDataClasses() {
        rabbit.convertAndSend("inquiries", Inquiry("tea", 2))

        assertThat(traffic.sent("sales", Quote::class.java)).containsExactly(Quote("tea", 6))
    }
}
