// SPDX-License-Identifier: BSD-3-Clause
// Fetches a URL with both of Java's HTTP clients.
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

public class Fetch {
    public static void main(String[] arguments) throws Exception {
        URI url = URI.create(arguments[0]);
        HttpResponse<String> reply = HttpClient.newHttpClient().send(
            HttpRequest.newBuilder(url).build(), HttpResponse.BodyHandlers.ofString());

        System.out.print(reply.version() + " " + reply.body());
        System.out.print("URLConnection " + new String(url.toURL().openStream().readAllBytes()));
    }
}
